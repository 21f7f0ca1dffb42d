"""One label and one score per box: a weighted geometric mean of its signals."""

from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt, model_validator

from kit.data.boxes import Array, Boxes
from kit.data.documents import Settings
from kit.runtime.outputs import Arrays


class FusionWeights(Settings):
    detector: NonNegativeFloat
    classifier: NonNegativeFloat
    validity: NonNegativeFloat

    @model_validator(mode="after")
    def not_all_zero(self) -> Self:
        if not any(weight for _, weight in self):
            raise ValueError("at least one weight must be above 0")
        return self


class FuseSettings(Settings):
    weights: FusionWeights
    top_k: PositiveInt


def fuse(settings: FuseSettings, proposals: Boxes, crops: Arrays, **more: Arrays) -> Boxes:
    """The proposals, row for row, with `category`, `score`, `kept` and each signal.

    Each of `more` holds a probability per box under its own name, which is also its weight's.
    No row moves, so a study can score many weights against overlaps that it found once.
    """
    from kit.data.overlaps import among_best

    signals = {
        "detector": proposals["score"],
        "classifier": crops["confidence"],
        **{name: arrays[name] for name, arrays in more.items()},
    }
    weights = {name: weight for name, weight in settings.weights if weight}
    logarithm = np.zeros(len(proposals))
    with np.errstate(divide="ignore"):
        for name, weight in weights.items():
            logarithm += np.log(signals[name], dtype=np.float64) * (weight / sum(weights.values()))
    score = np.exp(logarithm)
    kept = among_best(proposals.image, score, settings.top_k)
    return proposals.with_columns(category=crops["category"], score=score, kept=kept, **signals)


def predictions_on(frames: Array, ranked: Boxes) -> Boxes:
    """The kept boxes of some frames, each frame's best first."""
    return ranked.take(ranked["kept"]).best_first().on(frames)
