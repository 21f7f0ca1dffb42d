"""Drawn underwater scenes, with the box and class of every animal in them."""

import colorsys
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from kit.data.boxes import Array

TURN = np.linspace(0, 2 * np.pi, 60, endpoint=False)


def _polar(radius: Array) -> Array:
    return np.stack([radius * np.cos(TURN), radius * np.sin(TURN)], axis=1)


def _fish() -> Array:
    body = np.linspace(-2.7, 2.7, 24)
    return np.vstack(
        [np.c_[0.25 + 0.75 * np.cos(body), 0.45 * np.sin(body)], [-1, 0.45], [-1, -0.45]]
    )


def _jelly() -> Array:
    fringe = np.c_[np.linspace(-0.8, 0.8, 9), np.resize([0.1, 1.0], 9)]
    return np.vstack([_polar(np.full(len(TURN), 0.9))[30:][::-1], fringe])


@dataclass(frozen=True)
class Species:
    id: int  # with gaps, as in FathomNet
    name: str
    share: float
    hue: float  # neighbours' hues overlap, so colour alone does not settle the class
    outline: Callable[[], Array]


SPECIES = [
    Species(1, "fish", 0.35, 0.14, _fish),
    Species(2, "jelly", 0.2, 0.88, _jelly),
    Species(5, "sea star", 0.2, 0.03, lambda: _polar(0.7 + 0.3 * np.cos(5 * TURN))),
    Species(7, "urchin", 0.17, 0.76, lambda: _polar(np.resize([1.0, 0.6, 0.6], len(TURN)))),
    Species(11, "sponge", 0.08, 0.26, lambda: _polar(0.85 + 0.1 * np.cos(4 * TURN)) * [0.6, 1]),
]


def draw_scene(
    random: np.random.Generator, size: tuple[int, int], water: float, radii: tuple[float, float]
) -> tuple[Array, Array, Array]:
    """RGB pixels, [N, 4] xywh boxes and [N] category ids. `water` is a hue."""
    light = cv2.resize(random.uniform(0.5, 1.1, (4, 5)), size, interpolation=cv2.INTER_CUBIC)
    pixels = (light[..., None] * _colour(water, 0.75, 0.4)).astype(np.uint8)
    for _ in range(random.integers(2, 6)):
        centre, axes = random.integers(size).tolist(), random.integers(3, 16, 2).tolist()
        rock = _colour(water, 0.2, random.uniform(0.15, 0.45))
        cv2.ellipse(pixels, centre, axes, random.uniform(0, 180), 0, 360, rock, -1, cv2.LINE_AA)
    boxes: list[Array] = []
    categories = []
    for kind in random.choice(len(SPECIES), random.integers(3, 8), p=[s.share for s in SPECIES]):
        species, radius, angle = SPECIES[kind], random.uniform(*radii), random.normal(0, 0.4)
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        centre = random.uniform(radius, np.subtract(size, radius))
        points = species.outline() * [random.choice([-1, 1]), 1] @ turn * radius + centre
        points = points.round().clip(0, np.subtract(size, 1)).astype(np.int32)
        box = np.r_[points.min(axis=0), points.max(axis=0) + 1]
        if any((box[:2] < other[2:]).all() and (other[:2] < box[2:]).all() for other in boxes):
            continue
        colour = _colour(random.normal(species.hue, 0.035), *random.uniform(0.6, 1, 2))
        cv2.fillPoly(pixels, [points], colour, cv2.LINE_AA)
        boxes.append(box)
        categories.append(species.id)
    noisy = pixels + 6 * random.standard_normal(pixels.shape, np.float32)
    corners = np.array(boxes, float)
    xywh = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    return noisy.clip(0, 255).astype(np.uint8), xywh, np.array(categories)


def _colour(hue: float, saturation: float, value: float) -> list[float]:
    return [255 * float(level) for level in colorsys.hsv_to_rgb(hue % 1, saturation, value)]
