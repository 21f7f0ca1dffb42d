"""Setting examples aside by dive or group, since neighbouring frames are near duplicates."""

import numpy as np

from kit.data.boxes import Array, split_by


def hold_out(groups: Array, classes: Array, share: float, seed: int) -> Array:
    """A mask of whole groups that hold about `share` of the examples.

    Every class keeps at least half of its examples, so the mask is empty if no group can be spared.
    """
    classes = np.unique(classes, return_inverse=True)[1]
    spare = np.bincount(classes) // 2
    target, count = share * len(groups), 0
    held = np.zeros(len(groups), bool)
    members = split_by(groups)
    for index in np.random.default_rng(seed).permutation(len(members)):
        rows = members[index]
        taken = np.bincount(classes[rows], minlength=len(spare))
        # A group is taken if that brings the count nearer to the target.
        if count + len(rows) / 2 < target and (taken <= spare).all():
            held[rows] = True
            spare -= taken
            count += len(rows)
    return held
