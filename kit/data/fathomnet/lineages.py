"""Lineages from the name server, kept on disk. An unknown name is asked again next time."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Self

from kit.data.fathomnet import api
from kit.runtime.digests import write_atomically


class Lineages:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: dict[str, list[str]] = {}
        with suppress(FileNotFoundError, ValueError):
            self._known = json.loads(path.read_bytes())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        found = {name: lineage for name, lineage in self._known.copy().items() if lineage}
        write_atomically(self._path, json.dumps(found).encode())

    def __call__(self, name: str) -> list[str]:
        if name not in self._known:
            self._known[name] = api.lineage(name)
        return self._known[name]
