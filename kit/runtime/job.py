"""What a running stage may use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from kit.runtime.items import ItemStore
from kit.runtime.machine import Hardware

Progress = Callable[[str, int, int], None]  # what is being counted, how many are done, the total
Measure = Callable[[Mapping[str, float], int], None]  # metrics, and their step


@dataclass(frozen=True)
class Job:
    hardware: Hardware
    # Scratch space. It outlives a kill, and is removed when the stage is done.
    work: Path
    # Opens an item store. Pass whatever the items depend on, besides code and precision.
    items: Callable[..., ItemStore]
    progress: Progress
    measure: Measure
