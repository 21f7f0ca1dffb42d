"""Whether one set of predictions really beats another on the same images."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from kit.data.boxes import Array, Boxes
from kit.eval.average_precision import evaluate

MOST_BLOCKS = 20
FEWEST_GROUPS = 5  # With fewer, the spread between groups says too little.


@dataclass(frozen=True)
class Difference:
    gain: float
    margin: float | None  # half the width of the 95% interval

    @property
    def verdict(self) -> Literal["better", "worse", "within noise", "too few groups"]:
        if self.margin is None:
            return "too few groups"
        if abs(self.gain) <= self.margin:
            return "within noise"
        return "better" if self.gain > 0 else "worse"


def paired_difference(truth: Boxes, groups: Array, before: Boxes, after: Boxes) -> Difference:
    """The gain in score, with a jackknife interval that leaves out whole groups of images.

    `groups` has an entry per image. Frames of one dive are alike, so they count as one observation.
    """
    from scipy.special import stdtrit

    def gain(images: Array) -> float:
        true, old, new = (boxes.take(images[boxes.image]) for boxes in (truth, before, after))
        return evaluate(true, new).score - evaluate(true, old).score

    whole = gain(np.ones(len(groups), bool))
    labelled = np.unique(groups[truth.image])
    if len(labelled) < FEWEST_GROUPS:
        return Difference(whole, None)
    count = min(len(labelled), MOST_BLOCKS)
    block = np.searchsorted(labelled, groups) % count
    error = np.std([gain(block != left_out) for left_out in range(count)]) * np.sqrt(count - 1)
    return Difference(whole, float(error * stdtrit(count - 1, 0.975)))
