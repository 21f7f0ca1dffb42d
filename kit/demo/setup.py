"""Laying out the demo in the workspace."""

import shutil
import time
from pathlib import Path

from filelock import FileLock

from kit.errors import UserError
from kit.pipelines.run import Display
from kit.runtime.cache import Cache
from kit.runtime.flow import Step
from kit.runtime.job import Job
from kit.runtime.machine import Machine

FOLDER = Path("data/demo")
COMPETITION = FOLDER / "competition.yaml"
RECIPE = FOLDER / "small.yaml"
SMALL = f"""\
# The demo's models and sizes, to lay over `paper` or `paper-validity`.
detector: {FOLDER.as_posix()}/detector.pt
propose: &sizes {{tile: 128, input_size: 128}}
train_propose: *sizes
classifier:
  backbone: {FOLDER.as_posix()}/backbone
  crop_size: 32
  lora_rate: 0.004  # This backbone starts from random weights.
  head_rate: 0.004
validity: {{width: 32, rate: 0.003, epochs: 10}}
"""
RUNS = [
    ["paper", str(RECIPE)],
    ["paper-validity", str(RECIPE)],
    ["paper", str(RECIPE), "fuse.weights.classifier=0.5"],
    ["paper", str(RECIPE), "propose.overlap=0.5"],
]


def set_up(machine: Machine, display: Display) -> None:
    """Draw the competition and train its detector, unless that is done already."""
    FOLDER.parent.mkdir(exist_ok=True)
    with FileLock(FOLDER.with_name(".demo.lock")):
        if RECIPE.exists():
            return
        if FOLDER.exists():
            raise UserError(f"{FOLDER} is not a whole demo. Move it away, and the demo is redrawn.")
        from kit.demo.competition import draw_competition
        from kit.demo.models import build_backbone, train_detector

        draft, started = FOLDER.with_name(".demo"), time.perf_counter()
        step = Step("demo-models", "", display.progress, lambda metrics, epoch: None)
        display.start(step.name)
        draw_competition(draft)
        build_backbone(draft / "backbone")
        job = Job(
            machine.hardware,
            draft / "work",
            Cache(machine.cache).items,
            step.progress,
            step.measure,
        )
        train_detector(draft / "detector.pt", job)
        shutil.rmtree(job.work)
        (draft / RECIPE.name).write_text(SMALL)
        draft.rename(FOLDER)
        step.seconds = time.perf_counter() - started
        display.finish(step)
