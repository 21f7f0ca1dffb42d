"""The images that a pipeline predicts on."""

from dataclasses import dataclass

from kit.data.boxes import Array
from kit.data.coco import Coco


@dataclass(frozen=True, eq=False)
class Target:
    """A view or the test set. `frames[i]` is the position of its image `i` among all frames."""

    coco: Coco
    frames: Array
