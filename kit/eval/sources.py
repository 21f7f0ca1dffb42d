"""What a split is made of, and whether train resembles test."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kit.data.coco import Coco
from kit.data.origins import Origin, host_of

UNKNOWN = "unknown"
# A guess from the URL, as COCO records name no owner.
INSTITUTIONS = {
    "MBARI": r"/m3/|mbari",
    "HURL": r"hurl|hawaii\.edu",
    "NOAA": r"noaa|okeanos",
    "SOI": r"schmidt|\bsoi\b|subastian",
}
LEAST_OVERLAP = 0.5  # Two splits whose shares overlap by less count as different.


@dataclass(frozen=True)
class Profile:
    images: int
    boxes: int
    institutions: dict[str, int]
    hosts: dict[str, int]
    years: dict[str, int]
    resolutions: dict[str, int]
    classes: dict[str, int]
    box_sides: dict[str, float]  # percentiles of the square root of the area, in pixels
    dives: int
    shared_dives: int | None  # with test
    duplicates: int  # repeats within the split
    test_overlap: dict[str, int]  # frames that are, or are next to, test frames


def profile(
    coco: Coco,
    origins: Sequence[Origin],
    contents: Sequence[str | None],
    shared_dives: int | None,
    test_overlap: dict[str, int],
) -> Profile:
    sides = np.sqrt(coco.labels.xywh[:, 2:].clip(0).prod(axis=1))
    seen: set[str | None] = set()
    duplicates = 0
    for origin, content in zip(origins, contents, strict=True):
        marks = {origin.frame, content, *origin.uuids} - {None}
        duplicates += bool(marks & seen)
        seen |= marks
    return Profile(
        len(coco.images),
        len(coco.labels),
        _count(_institution(origin.url) for origin in origins),
        _count(host_of(origin.url) for origin in origins),
        _count(origin.year for origin in origins),
        _count(f"{width}x{height}" for width, height in coco.sizes),
        _count(map(coco.class_names.get, coco.labels["category"].tolist())),
        {f"p{q}": round(float(np.percentile(sides, q)), 1) for q in (10, 50, 90) if len(sides)},
        len({origin.dive for origin in origins} - {None}),
        shared_dives,
        duplicates,
        test_overlap,
    )


def verdict(train: Profile | None, test: Profile) -> tuple[bool | None, str]:
    """Whether validation on train can be trusted (None if the records cannot tell), and why."""
    if train is None:
        return None, "Without the training file, validation on train cannot be judged."
    overlaps = {
        aspect: _overlap(getattr(train, aspect), getattr(test, aspect))
        for aspect in ("institutions", "resolutions", "years")
    }
    if apart := [
        f"{aspect} ({share:.0%} in common)"
        for aspect, share in overlaps.items()
        if share is not None and share < LEAST_OVERLAP
    ]:
        return False, (
            "Validation on train cannot be trusted: train and test differ in their "
            f"{' and '.join(apart)}, so choose models on a view that resembles test."
        )
    if overlaps["institutions"] is None:
        return None, (
            "Validation on train is unproven: nothing here sets train apart from test, but the "
            "records do not say where the images come from."
        )
    return True, (
        "Validation on train can be trusted as far as sources go, if whole dives are held out: "
        "train and test have most of their institutions and resolutions in common."
    )


def _overlap(first: Mapping[str, int], second: Mapping[str, int]) -> float | None:
    a, b = ({k: n for k, n in counts.items() if k != UNKNOWN} for counts in (first, second))
    if not a or not b:
        return None
    return sum(min(n / sum(a.values()), b.get(k, 0) / sum(b.values())) for k, n in a.items())


def _institution(url: str) -> str:
    named = (name for name, mark in INSTITUTIONS.items() if re.search(mark, url, re.IGNORECASE))
    return next(named, host_of(url))


def _count(values: Iterable[object]) -> dict[str, int]:
    return dict(Counter(str(value or UNKNOWN) for value in values).most_common())
