"""Whether two files show the same picture, however each was encoded or resized."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image
from numpy.lib.stride_tricks import sliding_window_view

from kit.data.boxes import Array
from kit.data.frames import ahead
from kit.runtime.cache import Cache
from kit.runtime.items import KEY

SIDE = 64
CANDIDATES = 8
LEAST_CORRELATION = 0.7  # of fine detail
# A copy's thumbnail may be off by this many grey levels, plus this share of the local contrast.
NOISE, CONTRAST_SHARE = 4.0, 0.35
GAINS = (0.8, 1.25)  # Video and full range differ by 1.16.


@dataclass(frozen=True, eq=False)
class Look:
    size: tuple[int, int]
    thumbnail: Array  # [SIDE, SIDE] float16 grey levels, since dark frames differ by fractions


def look_at(content: bytes) -> Look | None:
    """None unless the bytes are a whole image."""
    try:
        with PIL.Image.open(io.BytesIO(content)) as image:
            small = image.convert("F").resize((SIDE, SIDE), PIL.Image.Resampling.BILINEAR)
            levels = np.asarray(small) / (257 if image.mode.startswith("I;16") else 1)
            return Look(image.size, levels.astype(np.float16))
    except Exception:  # Each decoder has its own errors, and ultralytics adds ImportError.
        return None


def look_at_files(
    paths: Sequence[Path], cache: Cache, workers: int, progress: Callable[[str, int, int], None]
) -> dict[Path, Look]:
    """The files that exist and decode. Each content is decoded once, ever."""
    paths = [path for path in dict.fromkeys(paths) if path.is_file()]
    keys = np.frombuffer(bytes.fromhex("".join(cache.digests(paths))), KEY)
    empty: dict[str, Array] = {
        "size": np.empty((0, 2), np.int64),
        "thumbnail": np.empty((0, SIDE, SIDE), np.float16),
    }
    with cache.items("looks", ["bilinear grey", SIDE]) as store:
        rows = store.missing(keys)
        looks = ahead(lambda row: look_at(paths[row].read_bytes()), rows, workers)
        for done, (row, look) in enumerate(zip(rows, looks, strict=True), start=1):
            found = look and {"size": np.array([look.size]), "thumbnail": look.thumbnail[None]}
            store.add(keys[row : row + 1], np.array([bool(look)]), **(found or empty))
            progress("images", done, len(rows))
        counts, arrays = store.get(keys, **empty)
    return {
        paths[row]: Look((int(width), int(height)), thumbnail)
        for row, (width, height), thumbnail in zip(
            np.flatnonzero(counts), arrays["size"], arrays["thumbnail"], strict=True
        )
    }


class Gallery:
    """Pictures to find copies of.

    Open water looks alike at a coarse scale, so the search compares fine detail. Black bars and
    captions share even that, so a candidate must then agree in every part of the frame.
    """

    def __init__(self, looks: Sequence[Look]) -> None:
        self._looks = looks
        self._details = np.array([_detail(look) for look in looks], np.float32)

    def holds(self, look: Look) -> bool:
        if not self._looks:
            return False
        correlations = self._details @ _detail(look)
        return any(
            correlations[row] > LEAST_CORRELATION and _agree(self._looks[row], look)
            for row in np.argsort(-correlations)[:CANDIDATES]
        )


def _detail(look: Look) -> Array:
    """A unit vector: the half-size thumbnail, less each pixel's neighbours."""
    half = look.thumbnail.astype(np.float32).reshape(SIDE // 2, 2, -1, 2).mean(axis=(1, 3))
    around = half[:-2, 1:-1] + half[2:, 1:-1] + half[1:-1, :-2] + half[1:-1, 2:]
    detail = (half[1:-1, 1:-1] - around / 4).ravel()
    detail -= detail.mean()
    return detail / max(float(np.linalg.norm(detail)), 1e-6)


def _agree(first: Look, second: Look) -> bool:
    a, b = (look.thumbnail.astype(np.float32) for look in (first, second))
    a, b = a - a.mean(), b - b.mean()
    b *= np.clip(a.std() / b.std(), *GAINS)
    contrast = np.minimum(_contrast(a), _contrast(b))
    return bool((np.abs(a - b) <= NOISE + CONTRAST_SHARE * contrast).all())


def _contrast(levels: Array) -> Array:
    return np.ptp(sliding_window_view(np.pad(levels, 1, "edge"), (3, 3)), axis=(2, 3))
