"""A competition made ready to run."""

from kit.data.competition import Competition, load_competition
from kit.pipelines.run import Display
from kit.runtime.machine import Machine


def open_competition(
    data: str, machine: Machine, display: Display, *, fetch: bool = True
) -> Competition:
    return load_competition(data)
