"""Progress on stderr: a live bar in a terminal, and an occasional line in a log."""

import time
from datetime import timedelta
from typing import Self

from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from kit.cli.console import err
from kit.runtime.flow import Step

SECONDS_PER_LOG_LINE = 30


class Bars:
    def __init__(self) -> None:
        self._bar = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[count]}", markup=False),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            console=err,
            transient=True,
            disable=not err.is_interactive,
            refresh_per_second=4,
            speed_estimate_period=120,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("starting", total=None, count="")
        self._name = self._counted = ""
        self._logged = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def start(self, name: str) -> None:
        self._name, self._counted = name, ""
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(name, total=None, count="")

    def progress(self, counted: str, done: int, total: int) -> None:
        count = f"{done:,} of {total:,} {counted}"
        if counted != self._counted:
            self._counted = counted
            self._bar.reset(self._task, total=total, completed=done, count=count)
        self._bar.update(self._task, completed=done, count=count)
        if self._bar.disable and time.monotonic() - self._logged > SECONDS_PER_LOG_LINE:
            self._logged = time.monotonic()
            seconds = self._bar.tasks[0].time_remaining
            left = "" if seconds is None else f", {timedelta(seconds=seconds)} left"
            err.print(f"  {self._name}: {count}{left}")

    def finish(self, step: Step) -> None:
        took = "cached" if step.cached else f"{step.seconds:.1f} s"
        err.print(f"✓ {step.name:<17} {took}", style="dim" if step.cached else None)
