"""Lineages from the name server, kept on disk. An unknown name is asked again next time."""

from pathlib import Path
from typing import Self

from kit.data.fathomnet import api
from kit.runtime.digests import recall_json, remember_json


class Lineages:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: dict[str, list[str]] = recall_json(path) or {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        found = {name: lineage for name, lineage in self._known.copy().items() if lineage}
        remember_json(self._path, found)

    def __call__(self, name: str) -> list[str]:
        if name not in self._known:
            self._known[name] = api.lineage(name)
        return self._known[name]
