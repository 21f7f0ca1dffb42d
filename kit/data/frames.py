"""Images, known by their content and decoded ahead of whatever uses them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from kit.data.boxes import Array
from kit.errors import UserError

In = TypeVar("In")
Out = TypeVar("Out")
# How far a file's width-to-height ratio may be from the declared one and still be a resized copy.
ASPECT_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class Frames:
    """paths: [N]; sizes: [N, 2] declared width and height; keys: [N, 16] bytes of both contents."""

    paths: list[Path]
    sizes: Array
    keys: Array

    def __len__(self) -> int:
        return len(self.paths)

    def take(self, rows: Array) -> "Frames":
        return Frames([self.paths[row] for row in rows], self.sizes[rows], self.keys[rows])

    def read(self, index: int) -> Array:
        """[height, width, 3] RGB bytes, at the declared size, which is what boxes refer to."""
        import cv2

        path, (width, height) = self.paths[index], self.sizes[index]
        if (pixels := decode(path.read_bytes(), (width, height))) is None:
            raise UserError(f"{path} is damaged, or is not an image. Replace the file.")
        if size_of(pixels) == (width, height):
            return pixels
        if same_shape(size_of(pixels), (width, height)):
            return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
        raise UserError(
            f"{path} is {pixels.shape[1]}x{pixels.shape[0]}, but its COCO record says "
            f"{width}x{height}, so its boxes cannot be placed. Correct the record or the file."
        )


def decode(content: bytes, declared: Sequence[int] | None = None) -> Array | None:
    """RGB bytes, or None unless the image is whole.

    Labels refer to the stored pixels, unless only the EXIF rotation gives the declared shape.
    """
    import cv2

    for orientation in (cv2.IMREAD_IGNORE_ORIENTATION, 0):
        try:
            encoded = np.frombuffer(content, np.uint8)
            pixels = cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB | orientation)
        except cv2.error:
            return None
        if pixels is None or declared is None or same_shape(size_of(pixels), declared):
            break
    return pixels


def size_of(pixels: Array) -> tuple[int, int]:
    return pixels.shape[1], pixels.shape[0]


def same_shape(size: Sequence[int], declared: Sequence[int]) -> bool:
    return abs(size[0] / size[1] * declared[1] / declared[0] - 1) < ASPECT_TOLERANCE


def ahead(function: Callable[[In], Out], items: Iterable[In], workers: int) -> Iterator[Out]:
    """`map`, in threads that stay a bounded distance ahead of the consumer."""
    pool = ThreadPoolExecutor(workers)
    running: deque[Future[Out]] = deque()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
