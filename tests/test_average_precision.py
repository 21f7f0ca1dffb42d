from dataclasses import astuple

import numpy as np
import pytest
from oracle import pycocotools_figures

from kit.data.boxes import Boxes
from kit.eval.average_precision import Figures, Scorer, class_agnostic, evaluate

A, B, FAR = (0, 0, 10, 10), (20, 0, 10, 10), (500, 500, 10, 10)
REGION, HUGE = (100, 100, 50, 50), (0, 0, 2e5, 2e5)


def table(boxes, image, **columns):
    def full(value):
        return np.broadcast_to(value, len(boxes))

    return Boxes.of(full(image), boxes, **{name: full(value) for name, value in columns.items()})


def labels(*boxes, image=0, category=1, crowd=False):
    return table(boxes, image, category=category, crowd=crowd)


def guesses(*boxes, image=0, category=1, score=None):
    """Best first, unless scores are given."""
    score = np.linspace(0.9, 0.1, len(boxes)) if score is None else score
    return table(boxes, image, category=category, score=score)


def assert_same(actual, expected):
    assert astuple(actual)[:4] == pytest.approx(astuple(expected)[:4], abs=1e-12)
    assert actual.per_class == pytest.approx(expected.per_class, abs=1e-12)


ON_PAPER = {
    "perfect, from a truth with id 0": (labels(A, B), guesses(A, B), 1),
    "a miss before the hit": (labels(A), guesses(FAR, A), 1 / 2),
    "a miss after the hit": (labels(A), guesses(A, FAR), 1),
    "half found reaches 51 of 101 recalls": (labels(A, B), guesses(A), 51 / 101),
    "a duplicate is a miss": (labels(A, B), guesses(A, A, B), (51 + 50 * 2 / 3) / 101),
    "later precision lifts earlier": (labels(A, B), guesses(FAR, A, B), 2 / 3),
    "IoU of exactly 0.5": (labels(A), guesses((0, 0, 10, 5)), 0.1),
    "IoU just under 0.5": (labels(A), guesses((0, 0, 10, 5 - 1e-12)), 0),
    "a loose box wins up to its IoU": (labels(A), guesses((0, 0, 10, 7.2), A), (5 + 5 / 2) / 10),
    # The first guess overlaps both by 9/11. The second fits the later one, and the other by 2/3.
    "tied IoUs go to the later truth": (
        labels(A, (2, 0, 10, 10)),
        guesses((1, 0, 10, 10), (2, 0, 10, 10)),
        (4 + (3 + 3 / 2) * 51 / 101) / 10,
    ),
    "ties in an image keep row order": (labels(A), guesses(FAR, A, score=0.5), 1 / 2),
    "ties across images go by image": (labels(A), guesses(A, A, image=[1, 0], score=0.5), 1),
    "zero ties with minus zero": (labels(A), guesses(FAR, A, score=[-0.0, 0.0]), 1 / 2),
    "the last bit decides": (labels(A), guesses(FAR, A, score=[0.3, np.nextafter(0.3, 1)]), 1),
    "an image with no truth": (labels(A), guesses(A, A, image=[1, 0]), 1 / 2),
    "the 100th box counts": (labels(A), guesses(*[FAR] * 99, A), 1 / 100),
    "the 101st does not": (labels(A), guesses(*[FAR] * 100, A), 0),
    "the cap is per image": (labels(A), guesses(*[A] * 151, image=[1] * 150 + [0]), 1 / 101),
    "the cap is per class": (
        labels(A, B, category=[1, 5]),
        guesses(*[B] * 100, A, category=[5] * 100 + [1]),
        1,
    ),
    "a crowd excuses many": (
        labels(A, REGION, crowd=[False, True]),
        guesses((110, 110, 5, 5), (120, 120, 5, 5), A),
        1,
    ),
    "truth beats a closer crowd": (
        labels(A, A, crowd=[True, False]),
        guesses((0, 0, 10, 6.2)),
        0.3,
    ),
    "empty truth cannot be found": (labels(A, (5, 5, 0, 0)), guesses(A, (5, 5, 0, 0)), 51 / 101),
    "truth of negative area is ignored": (labels(A, (5, 5, -3, 3)), guesses(A), 1),
    "two negative sides make an area": (labels(A, (5, 5, -3, -3)), guesses(A), 51 / 101),
    "a miss of impossible area is excused": (labels(A), guesses(HUGE, (0, 0, -1, 1), A), 1),
    "huge truth excuses only one": (
        labels(A, (0, 0, 1e5, 1.01e5)),
        guesses(*[(0, 0, 1e5, 1e5)] * 2, A),
        1 / 2,
    ),
    "a class with no guesses is 0": (labels(A, B, category=[1, 5]), guesses(A), 1 / 2),
    "a class with no truth is left out": (labels(A), guesses(B, A, category=[5, 1]), 1),
    "no guesses": (labels(A), guesses(), 0),
    "no truth": (labels(), guesses(A), 0),
    "only a crowd": (labels(A, crowd=True), guesses(A), 0),
    "nothing": (labels(), guesses(), 0),
}


@pytest.mark.parametrize(("truth", "predictions", "score"), ON_PAPER.values(), ids=ON_PAPER)
def test_cases_worked_on_paper(truth, predictions, score):
    figures = evaluate(truth, predictions)
    assert figures.score == pytest.approx(score, abs=1e-12)
    assert_same(figures, pycocotools_figures(truth, predictions))


def test_every_figure():
    truth = labels(A, B, REGION, category=[3, 41, 7], crowd=[False, False, True])
    predictions = guesses((0, 0, 10, 6.2), FAR, B, A, category=[3, 41, 41, 9])
    assert_same(evaluate(truth, predictions), Figures(0.4, 0.75, 0.25, 0.65, {3: 0.3, 41: 0.5}))


def test_class_agnostic_forgives_labels_and_needs_none():
    truth = class_agnostic(labels(A, B, category=[1, 5]))
    assert evaluate(truth, class_agnostic(guesses(A, B, category=9))).score == 1
    assert evaluate(truth, class_agnostic(table([A, B], 0, score=0.5))).score == 1


def test_a_dropped_row_frees_its_place_under_the_cap():
    predictions = guesses(*[FAR] * 100, A)
    keep = np.arange(101) > 0
    assert Scorer(labels(A), predictions)(predictions["score"], keep).score == pytest.approx(0.01)


def test_scores_must_fit_and_be_numbers():
    scorer = Scorer(labels(A), table([FAR, A], 0, category=1))
    with pytest.raises(ValueError, match="do not fit 2 candidates"):
        scorer(np.ones(3))
    with pytest.raises(ValueError, match="do not fit 2 candidates"):
        scorer(np.ones(2), np.ones(1, bool))
    with pytest.raises(ValueError, match="NaN"):
        scorer(np.array([np.nan, 1]))
    assert scorer(np.array([np.nan, 1]), np.array([False, True])).score == 1


def on_a_grid(rng, count):
    """Small whole numbers, so that IoUs tie and land on thresholds."""
    return np.hstack([rng.integers(0, 3, (count, 2)), rng.integers(2, 6, (count, 2))])


SHAPES = {
    "grid": on_a_grid,
    "grid of tenths": lambda rng, count: on_a_grid(rng, count) * 0.1,
    "twentieths": lambda rng, count: rng.integers([0, 0, 1, 9], [1, 1, 2, 21], (count, 4)) * 0.7,
    "real": lambda rng, count: rng.uniform([0, 0, 20, 20], [8, 8, 30, 30], (count, 4)),
    "degenerate": lambda rng, count: (
        on_a_grid(rng, count) * rng.choice([1, 1, 1, 0, -1], (count, 4))
    ),
    "around the largest area": lambda rng, count: on_a_grid(rng, count) * 25_000,
}
SCORES = {
    "distinct": lambda rng, count: rng.normal(size=count),
    "tied": lambda rng, count: rng.integers(0, 4, count) / 4,
    "bits apart": lambda rng, count: 1 + rng.integers(-300, 300, count) * 2.0**-52,
    "extreme": lambda rng, count: rng.choice(
        [-np.inf, -1, -5e-324, -0.0, 0, 5e-324, np.inf], count
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("scoring", SCORES)
@pytest.mark.parametrize(
    ("images", "true_count", "count"), [(2, 5, 12), (6, 60, 150), (2, 30, 600)]
)
def test_random_boxes_agree_with_pycocotools(shape, scoring, images, true_count, count):
    rng = np.random.default_rng([count, *shape.encode(), *scoring.encode()])
    truth = labels(
        *SHAPES[shape](rng, true_count),
        image=rng.integers(0, images, true_count),
        category=rng.choice([2, 7, 41], true_count, p=[0.6, 0.3, 0.1]),
        crowd=rng.random(true_count) < 0.1,
    )
    candidates = table(
        SHAPES[shape](rng, count),
        rng.integers(0, images + 1, count),
        category=rng.choice([2, 7, 9], count, p=[0.7, 0.2, 0.1]),
    )
    scorer = Scorer(truth, candidates)
    for share in (1, 0.7, 0):
        scores, keep = SCORES[scoring](rng, count), rng.random(count) < share
        expected = pycocotools_figures(truth, candidates.with_columns(score=scores).take(keep))
        assert_same(scorer(scores, keep), expected)


@pytest.mark.parametrize("total", [20, 50, 100])
def test_recalls_on_a_threshold_agree_with_pycocotools(total):
    truth = labels(*[A] * total, image=np.arange(total))
    predictions = guesses(*[A, FAR] * total, image=np.arange(2 * total) // 2)
    assert_same(evaluate(truth, predictions), pycocotools_figures(truth, predictions))
