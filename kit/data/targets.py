"""The images that a pipeline predicts on, and the part of the views that no study tunes on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kit.data.boxes import Array
from kit.data.coco import Coco
from kit.runtime.digests import digest

HELD_OUT_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Target:
    """A view or the test set. `frames[i]` is the position of its image `i` among all frames."""

    coco: Coco
    frames: Array


def held_out(views: Mapping[str, Target]) -> dict[str, Array]:
    """For each view, a mask of the images whose dive or group is held out.

    Groups are numbered by a hash of their names, and each view gives up its lowest. A group that
    one view holds out is held out in all, as are identical images, so a view that is a subset of
    another cannot give the other's held-out part away. No seed or setting enters, so one study's
    winner can start the next.
    """
    groups, frames = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for view in views.values():
        own = np.unique(view.coco.groups)
        groups.append(own[: round(len(own) * HELD_OUT_SHARE)])
    for view in views.values():
        frames.append(view.frames[np.isin(view.coco.groups, np.concatenate(groups))])
    return {name: np.isin(view.frames, np.concatenate(frames)) for name, view in views.items()}


def split_digest(view: Target, held: Array) -> str:
    """Changes if other groups come to be held out, as they may when a view is added or rebuilt."""
    return digest(np.unique(view.coco.groups[held]))[:12]
