"""The submission file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from shutil import copyfile
from typing import Self

from kit.data.boxes import Boxes
from kit.data.targets import Target
from kit.stages.detection.fuse import predictions_on
from kit.submit.file import SUBMISSION_FILE, write_submission


@dataclass(frozen=True)
class Submission:
    write: Callable[[Path], object]

    def save(self, folder: Path) -> None:
        self.write(folder / SUBMISSION_FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(partial(copyfile, folder / SUBMISSION_FILE))


def export(test: Target, ranked: Boxes) -> Submission:
    predictions = predictions_on(test.frames, ranked)
    return Submission(lambda path: write_submission(path, predictions, test.coco))
