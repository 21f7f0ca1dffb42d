"""A competition: its training labels, its test images and its views."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator, model_validator

from kit.data.coco import Coco, read_coco
from kit.data.documents import Settings, read_yaml, validate
from kit.data.fathomnet.frozen import current_views
from kit.data.places import view_images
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
    external_views: bool = False  # whether the first run builds the MBARI views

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
    build: str | None = None  # the digest, if `kit views` built it

    @cached_property
    def paths(self) -> list[Path]:
        return [self.folder / image.file_name for image in self.coco.images]

    def without(self, reasons: Sequence[str | None]) -> "Split":
        """Less the images that have a reason to go."""
        rows = np.flatnonzero([not reason for reason in reasons])
        images = [self.coco.images[row] for row in rows]
        coco = replace(self.coco, images=images, labels=self.coco.labels.on(rows))
        return replace(self, coco=coco)


class Competition:
    """Reads each COCO file when it is first needed. The test file defines the categories."""

    def __init__(self, file: CompetitionFile, root: Path) -> None:
        self.name = file.name
        self.slug = file.slug
        self.task = file.task
        self.external_views = file.external_views
        self.root = root
        self.notes: list[str] = []  # for the user: what was left out, or could not be built
        self._file = file

    @cached_property
    def test(self) -> Split:
        return self._split(self._file.test)

    @cached_property
    def train(self) -> Split:
        return self._labelled(self._file.train)

    @cached_property
    def views(self) -> dict[str, Split]:
        """Those that `kit views` built, and those in the file. `open_competition` guards them."""
        images = view_images(self.name).absolute()
        own = self._file.views or {}
        built = {
            name: replace(
                self._labelled(SplitFile(file=path, images=images)), build=path.parent.name
            )
            for name, path in current_views(self.name).items()
            if name not in own
        }
        return built | {name: self._labelled(file) for name, file in own.items()}

    @property
    def view_build(self) -> str | None:
        """The digest of the build whose views are in use."""
        return next((view.build for view in self.views.values() if view.build), None)

    @property
    def splits(self) -> list[tuple[str, Split]]:
        views = ((f"view {name}", view) for name, view in self.views.items())
        return [("test", self.test), ("train", self.train), *views]

    @property
    def missing_files(self) -> list[Path]:
        paths = map(self._path, (self._file.train, self._file.test))
        return [path for path in paths if not path.is_file()]

    @property
    def categories(self) -> dict[int, str]:
        return self.test.coco.categories

    @property
    def identity(self) -> str:
        """A digest of what a submission's ids refer to: the test images and the categories."""
        images = [(image.id, image.file_name) for image in self.test.coco.images]
        return hashlib.sha256(json.dumps([images, self.categories]).encode()).hexdigest()

    def _path(self, split: SplitFile) -> Path:
        return self.root / split.file.expanduser()

    def _split(self, split: SplitFile) -> Split:
        path = self._path(split)
        if not path.is_file():
            raise UserError(
                f"{self.name} needs {path}, which is not there. Put it in place, "
                f"{'download it with `kit data`, ' if self.slug else ''}"
                "or name another competition with --data. `kit demo` needs no data."
            )
        return Split(read_coco(path), self.root / (split.images or self._file.images).expanduser())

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
