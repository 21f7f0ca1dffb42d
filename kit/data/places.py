"""Where downloads and built views live in the workspace."""

import re
from pathlib import Path

from kit.errors import UserError
from kit.runtime import store


def view_records(competition: str) -> Path:
    """The frozen builds and the review sheet, which cannot be made again."""
    return store.folder() / "views" / _plain(competition)


def view_images(competition: str) -> Path:
    """Apart from the competition's own folder, which may be read-only."""
    return Path("data/views") / _plain(competition)


def nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.absolute().parents) if folder.exists())


def inside(folder: Path, name: str) -> Path:
    """The path to write a file to, whose name came from someone else."""
    path = folder / name
    if "\0" in name or path.name == ".." or not _within(path.parent, folder):
        raise UserError(
            f"The file name {name!r} leads outside {folder}, so it is not downloaded. "
            "Correct its record."
        )
    return path


def _within(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def _plain(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)
