import numpy as np
import pytest
from helpers import settings

from kit.data.boxes import Boxes
from kit.runtime.outputs import Arrays
from kit.stages.detection.fuse import fuse


def fused(recipe, scores, probabilities, xywh=(0, 0, 5, 5), **more):
    count = len(scores)
    boxes = Boxes.of(np.zeros(count), np.tile(xywh, (count, 1)), score=np.array(scores))
    logits = np.log(np.reshape(probabilities, (count, 2))) + 3
    crops = Arrays({"logits": logits, "categories": np.array([4, 9])})
    signals = {name: Arrays({name: np.array(values)}) for name, values in more.items()}
    return fuse(recipe.fuse, boxes, crops, **signals)


def test_the_papers_weights():
    boxes = fused(settings(), [0.1, 0.8], [[0.1, 0.9], [0.6, 0.4]])
    assert boxes.id.tolist() == [1, 0]
    assert boxes["category"].tolist() == [4, 9]
    assert boxes["score"] ** 3 == pytest.approx([0.8 * 0.36, 0.1 * 0.81])


def test_the_papers_validity_weights():
    boxes = fused(settings("paper-validity"), [0.5], [[0.2, 0.8]], validity=[0.25])
    assert boxes["score"] == pytest.approx([0.5**0.30 * 0.8**0.65 * 0.25**0.05])


def test_the_best_hundred_are_kept():
    boxes = fused(settings(), np.arange(1, 151) / 150, [[0.3, 0.7]] * 150)
    assert boxes.id.tolist() == list(range(149, 49, -1))


def test_a_box_that_rounds_to_no_width_is_dropped():
    assert len(fused(settings(), [0.5], [[0.3, 0.7]], xywh=(1, 1, 0.004, 5))) == 0
