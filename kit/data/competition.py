"""A competition: its training labels, its test images and its views."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from kit.data.coco import Coco, read_coco
from kit.data.documents import Settings, read_yaml, validate
from kit.errors import UserError, suggest

SHIPPED = Path(__file__).parents[1] / "recipes" / "competitions"
DEFAULT = "fathomnet-2026"


class SplitFile(Settings):
    """A COCO file and, if it has one of its own, the folder of its images."""

    file: Path
    images: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def from_path(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str) else value


class CompetitionFile(Settings):
    name: Annotated[str, Field(min_length=1, max_length=200)]
    task: Literal["detection"] = "detection"
    slug: str | None = None
    images: Path = Path()
    train: SplitFile
    test: SplitFile
    views: dict[str, SplitFile] | None = None

    @field_validator("slug")
    @classmethod
    def from_url(cls, slug: str | None) -> str | None:
        if slug is None:
            return None
        found = re.fullmatch(r"(?:.*kaggle\.com/(?:c|competitions)/([\w-]+).*|([\w-]+))", slug)
        if not found:
            raise ValueError("Give the competition's Kaggle slug or its URL")
        return found[1] or found[2]

    @field_validator("views")
    @classmethod
    def fit_metric_names(cls, views: dict[str, SplitFile] | None) -> dict[str, SplitFile] | None:
        for name in views or {}:
            if not re.fullmatch(r"\w[\w -]{0,63}", name) or name == "leaderboard":
                raise ValueError(
                    f"{name!r} cannot name a view. Use up to 64 letters, digits, spaces, "
                    "'_' or '-', and not 'leaderboard'"
                )
        return views


@dataclass(frozen=True, eq=False)
class Split:
    coco: Coco
    folder: Path


class Competition:
    """Reads each COCO file when it is first needed. The test file defines the categories."""

    def __init__(self, file: CompetitionFile, root: Path) -> None:
        self.name = file.name
        self.slug = file.slug
        self.task = file.task
        self._file = file
        self._root = root

    @cached_property
    def test(self) -> Split:
        return self._split(self._file.test)

    @cached_property
    def train(self) -> Split:
        return self._labelled(self._file.train)

    @cached_property
    def views(self) -> dict[str, Split]:
        return {name: self._labelled(view) for name, view in (self._file.views or {}).items()}

    @property
    def categories(self) -> dict[int, str]:
        return self.test.coco.categories

    @property
    def identity(self) -> str:
        """A digest of what a submission's ids refer to: the test images and the categories."""
        images = [(image.id, image.file_name) for image in self.test.coco.images]
        return hashlib.sha256(json.dumps([images, self.categories]).encode()).hexdigest()

    def _split(self, split: SplitFile) -> Split:
        path = self._root / split.file.expanduser()
        if not path.is_file():
            raise UserError(
                f"{self.name} needs {path}, which is not there. Put the competition's files in "
                "place, or name another competition with --data. `kit demo` needs no data."
            )
        return Split(read_coco(path), self._root / (split.images or self._file.images).expanduser())

    def _labelled(self, file: SplitFile) -> Split:
        split = self._split(file)
        if split.coco.labels["crowd"].all():
            raise UserError(f"{split.coco.path} has no labelled boxes to train or score on.")
        return Split(split.coco.in_categories(self.categories), split.folder)


def load_competition(name_or_path: str | Path) -> Competition:
    """A shipped competition, whose files are in `data/<name>/`, or a YAML file."""
    shipped = {path.stem: path for path in SHIPPED.glob("*.yaml")}
    name = str(name_or_path)
    if name in shipped:
        path, root = shipped[name], Path("data") / name
    else:
        path = Path(name).expanduser()
        if path.is_dir():
            path /= "competition.yaml"
        if not path.is_file():
            raise UserError(
                f"There is no competition file {path}, and no shipped competition of that name. "
                + suggest(name, shipped)
            )
        root = path.parent
    return Competition(validate(CompetitionFile, read_yaml(path), path), root)
