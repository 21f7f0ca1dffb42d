"""One label and one score per box: a weighted geometric mean of its signals."""

from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt, model_validator

from kit.data.boxes import Boxes
from kit.data.documents import Settings
from kit.runtime.outputs import Arrays

# Hundredths of a pixel keep the submission short. Views are scored on the same rounded boxes.
DECIMALS = 2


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
    """Each of `more` holds a probability per box under its own name, which is also its weight's."""
    logits = crops["logits"].astype(np.float64)
    signals = {
        "detector": proposals["score"].astype(np.float64),
        "classifier": 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1),
        **{name: arrays[name] for name, arrays in more.items()},
    }
    weights = {name: weight for name, weight in settings.weights if weight}
    total = sum(weights.values())
    score = np.prod([signals[name] ** (weight / total) for name, weight in weights.items()], axis=0)
    category = crops["categories"][logits.argmax(axis=1)]
    boxes = replace(proposals, xywh=proposals.xywh.round(DECIMALS))
    boxes = boxes.with_columns(score=score, category=category, **signals)
    return boxes.take((boxes.xywh[:, 2:] > 0).all(axis=1)).best_per_image(settings.top_k)
