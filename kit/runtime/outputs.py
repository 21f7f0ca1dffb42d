"""Kinds of stage output. `Boxes` is one too."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from safetensors.numpy import load_file, save

from kit.data.boxes import Array
from kit.runtime.digests import digest


class Output(Protocol):
    def save(self, folder: Path) -> None: ...

    @classmethod
    def load(cls, folder: Path) -> Self: ...


@dataclass(frozen=True, eq=False)
class Arrays:
    """Named arrays, with the plain facts needed to use them. A trained model is stored so too."""

    arrays: dict[str, Array]
    facts: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    @cached_property
    def digest(self) -> str:
        return digest(self.facts, *(self.arrays[name] for name in sorted(self.arrays)))

    def save(self, folder: Path) -> None:
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        (folder / "arrays.safetensors").write_bytes(save(arrays))
        (folder / "facts.json").write_text(json.dumps(self.facts, indent=1))

    @classmethod
    def load(cls, folder: Path) -> Self:
        facts = json.loads((folder / "facts.json").read_bytes())
        return cls(load_file(folder / "arrays.safetensors"), facts)
