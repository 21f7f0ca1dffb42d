import numpy as np
import pytest

from kit.data.boxes import Boxes
from kit.eval.difference import paired_difference

DIVES, FRAMES, PER_FRAME = 24, 4, 3


def simulate(seed, advantage):
    """Two models whose luck is shared by all the frames of a dive."""
    random = np.random.default_rng(seed)
    image = np.arange(DIVES * FRAMES).repeat(PER_FRAME)
    dive, count = image // FRAMES, len(image)
    xywh = np.c_[np.arange(count) % PER_FRAME * 20, np.zeros(count), np.full((count, 2), 10)]
    category = random.choice(3, count, p=[0.6, 0.3, 0.1])
    truth = Boxes.of(image, xywh, category=category, crowd=np.zeros(count, bool))

    def model(skill):
        right = random.normal(skill, 1, DIVES)[dive] + random.normal(size=count) > 0
        boxes = xywh + np.outer(~right, [0, 50, 0, 0])
        return Boxes.of(image, boxes, category=category, score=random.random(count) + right / 4)

    return paired_difference(
        truth, np.arange(DIVES).repeat(FRAMES), model(0.3), model(0.3 + advantage)
    )


def test_equal_models_are_seldom_called_different():
    verdicts = [simulate(seed, 0).verdict for seed in range(100)]
    assert verdicts.count("within noise") >= 92


@pytest.mark.parametrize(("advantage", "verdict"), [(1.5, "better"), (-1.5, "worse")])
def test_a_real_gap_is_found(advantage, verdict):
    assert [simulate(seed, advantage).verdict for seed in range(20)].count(verdict) >= 17


def test_a_few_groups_give_no_interval():
    boxes = Boxes.of(
        range(8), np.ones((8, 4)), category=[1] * 8, crowd=[False] * 8, score=[1.0] * 8
    )
    difference = paired_difference(boxes, np.arange(8) // 2, boxes.take(np.arange(0)), boxes)
    assert (difference.gain, difference.verdict) == (pytest.approx(1), "too few groups")
