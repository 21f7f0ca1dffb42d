"""Chosen frames as COCO documents, under the competition's category ids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kit.data.fathomnet.crosswalk import Match
from kit.data.fathomnet.frozen import FULL, STRICT
from kit.data.fathomnet.records import Candidate


@dataclass(frozen=True)
class Stored:
    """A frame whose image is on disk and has passed the guard."""

    frame: Candidate
    file_name: str
    size: tuple[int, int]
    sha256: str


def assemble(
    stored: Sequence[Stored], matches: Mapping[str, Match], categories: Mapping[int, str]
) -> dict[str, dict[str, Any]]:
    """The views that are not empty. The strict one has the frames whose every box is mapped."""
    ids = {name: id for id, name in categories.items()}
    listed = [{"id": id, "name": name} for id, name in categories.items()]
    views: dict[str, dict[str, Any]] = {
        name: {"images": [], "annotations": [], "categories": listed} for name in (FULL, STRICT)
    }
    for id, image in enumerate(sorted(stored, key=lambda image: image.file_name), start=1):
        labels = image.frame.accepted
        boxes = [
            (ids[name], xywh)
            for label in labels
            if (name := matches[label.concept].category) in ids
            and (xywh := _clipped(label.xywh, image.size))
        ]
        if not boxes:
            continue
        for name in (FULL, STRICT) if len(boxes) == len(labels) else (FULL,):
            views[name]["images"].append(_record(id, image))
            notes = views[name]["annotations"]
            for category, xywh in sorted(set(boxes)):
                note = {"id": len(notes) + 1, "image_id": id, "category_id": category}
                notes.append(note | {"bbox": xywh, "area": xywh[2] * xywh[3], "iscrowd": 0})
    return {name: view for name, view in views.items() if view["images"]}


def _record(id: int, image: Stored) -> dict[str, Any]:
    return {
        "id": id,
        "file_name": image.file_name,
        "width": image.size[0],
        "height": image.size[1],
        "coco_url": image.frame.origin.url or None,
        "date_captured": image.frame.taken,
        "group": image.frame.origin.dive,
        "uuid": image.frame.uuid,
        "sha256": image.sha256,
    }


def _clipped(xywh: tuple[float, ...] | None, size: tuple[int, int]) -> tuple[float, ...] | None:
    x, y, width, height = xywh or (0, 0, 0, 0)
    left, top = max(x, 0), max(y, 0)
    width, height = min(x + width, size[0]) - left, min(y + height, size[1]) - top
    return tuple(map(float, (left, top, width, height))) if min(width, height) > 0 else None
