import numpy as np
import pytest
from helpers import settings

from kit.data.boxes import Boxes
from kit.runtime.outputs import Arrays
from kit.stages.detection.fuse import fuse, predictions_on


def fused(recipe, scores, confidences, **more):
    count = len(scores)
    boxes = Boxes.of(np.zeros(count), np.ones((count, 4)), score=np.array(scores))
    crops = Arrays({"confidence": np.array(confidences), "category": np.arange(count) + 4})
    signals = {name: Arrays({name: np.array(values)}) for name, values in more.items()}
    return predictions_on(np.arange(1), fuse(recipe.fuse, boxes, crops, **signals))


def test_the_papers_weights():
    boxes = fused(settings(), [0.1, 0.8], [0.9, 0.6])
    assert boxes.id.tolist() == [1, 0]
    assert boxes["category"].tolist() == [5, 4]
    assert boxes["score"] ** 3 == pytest.approx([0.8 * 0.36, 0.1 * 0.81])


def test_the_papers_validity_weights():
    boxes = fused(settings("paper-validity"), [0.5], [0.8], validity=[0.25])
    assert boxes["score"] == pytest.approx([0.5**0.30 * 0.8**0.65 * 0.25**0.05])


def test_the_best_hundred_are_kept():
    boxes = fused(settings(), np.arange(1, 151) / 150, [0.7] * 150)
    assert boxes.id.tolist() == list(range(149, 49, -1))


@pytest.mark.parametrize("seed", range(10))
def test_the_cut_among_tied_scores_is_that_of_a_stable_sort(seed):
    random = np.random.default_rng(seed)
    image, scores = np.sort(random.integers(6, size=80)), random.integers(4, size=80) / 4
    boxes = Boxes.of(image, np.ones((80, 4)), score=scores)
    crops = Arrays({"confidence": np.ones(80), "category": image})
    kept = fuse(settings("fuse.top_k=12").fuse, boxes, crops)["kept"]
    for rows in (np.flatnonzero(image == each).tolist() for each in range(6)):
        expected = sorted(rows, key=lambda row: -scores[row])[:12]
        assert [row for row in rows if kept[row]] == sorted(expected)
