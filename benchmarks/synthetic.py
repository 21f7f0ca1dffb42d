"""Made-up truth and predictions that behave like a detector's."""

import numpy as np

from kit.data.boxes import Array, Boxes

FRAME = np.array([1920, 1080])


def scattered(rng: np.random.Generator, count: int) -> Array:
    """[count, 4] boxes in the frame, most of them small."""
    size = np.clip(rng.lognormal(4.2, 0.7, (count, 1)) * rng.lognormal(0, 0.25, (count, 2)), 4, 900)
    return np.hstack([rng.random((count, 2)) * (FRAME - size), size])


def long_tailed(rng: np.random.Generator, count: int, classes: int) -> Array:
    """[count] category ids with gaps, whose frequencies follow Zipf's law."""
    weights = 1 / np.arange(1, classes + 1) ** 1.3
    return rng.choice(1 + np.arange(classes) * 4 // 3, count, p=weights / weights.sum())


def detections(
    images: int = 1191,
    true_boxes: int = 5575,
    predictions: int = 119_100,
    classes: int = 32,
    duplicates: int = 4,
    seed: int = 0,
) -> tuple[Boxes, Boxes]:
    """Truth, and predictions in image order.

    A true box draws `duplicates` predictions on average. Tighter ones tend to score higher, and
    one in five has its class drawn afresh. The rest are background, and tend to score low.
    """
    rng = np.random.default_rng(seed)
    busyness = rng.lognormal(0, 0.8, images)
    truth = Boxes.of(
        np.sort(rng.choice(images, true_boxes, p=busyness / busyness.sum())),
        scattered(rng, true_boxes),
        category=long_tailed(rng, true_boxes, classes),
        crowd=np.zeros(true_boxes, bool),
    )
    near = truth.take(rng.integers(0, true_boxes, min(duplicates * true_boxes, predictions)))
    looseness = rng.uniform(0.02, 0.2, len(near))
    jitter = rng.normal(0, looseness[:, None], (len(near), 4)) * np.tile(near.xywh[:, 2:], 2)
    background = predictions - len(near)

    image = np.append(near.image, rng.integers(0, images, background))
    xywh = np.vstack([np.abs(near.xywh + jitter), scattered(rng, background)])
    category = long_tailed(rng, predictions, classes)
    recognised = np.flatnonzero(rng.random(len(near)) < 0.8)
    category[recognised] = near["category"][recognised]
    logit = rng.normal(np.append(1.5 - 20 * looseness, np.full(background, -3.0)), 1.3)
    boxes = Boxes.of(image, xywh, category=category, score=1 / (1 + np.exp(-logit)))
    return truth, boxes.take(np.argsort(image, kind="stable"))
