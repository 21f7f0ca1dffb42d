"""What makes a study the same study. Anything that could change a trial's score is part of it."""

import json
from collections.abc import Mapping
from pathlib import Path

from optuna.distributions import CategoricalDistribution, distribution_to_json

from kit.data.documents import flatten, read_json
from kit.errors import some
from kit.pipelines.inputs import Inputs, read_weights
from kit.pipelines.recipe import Recipe
from kit.pipelines.run import view_digests
from kit.runtime import store
from kit.runtime.cache import Cache
from kit.runtime.digests import digest, write_atomically
from kit.runtime.fingerprint import fingerprint
from kit.runtime.machine import Machine
from kit.tuning.space import Space

IDENTITY_FILE = "identity.json"
MODEL_KEYS = ("detector", "classifier.backbone")
# The code that turns settings into a score. The pipeline's wiring imports every stage.
SCORING_MODULES = ("kit.pipelines.detection", "kit.tuning.parts")


def identify(
    space: Space, view: str, start: Recipe, data: Inputs, machine: Machine, cache: Cache
) -> dict[str, object]:
    settings = flatten(start)
    models = {settings[key] for key in MODEL_KEYS}
    for key in MODEL_KEYS:
        if isinstance(allowed := space.ranges.get(key), CategoricalDistribution):
            models |= {json.loads(str(choice)) for choice in allowed.choices}
    return {
        "the view to tune on": view,
        **{f"the range of {key}": distribution_to_json(r) for key, r in space.ranges.items()},
        **{f"the starting {key}": value for key, value in settings.items()},
        "the training images": data.train_frames.digest,
        "the training labels": data.labels.digest,
        **{f"the view {name}": content for name, content in view_digests(data).items()},
        **{f"the model {name}": read_weights(name, cache.digests, True).digest for name in models},
        "the precision": machine.hardware.precision,
        **{key: value for name in SCORING_MODULES for key, value in fingerprint(name).items()},
    }


def study_folder(name: str, competition: str, identity: Mapping[str, object]) -> tuple[Path, str]:
    """The study's folder in `mlruns/` and, if it is new beside an earlier one, the reason."""
    record = {"name": name, "competition": competition, **identity}
    home = store.folder() / "studies"
    folder, reason = home / f"{name}-{digest(record)[:8]}", ""
    if not (folder / IDENTITY_FILE).exists():
        differences = [
            [key for key in {**record, **other} if record.get(key) != other.get(key)]
            for other in map(read_json, home.glob(f"*/{IDENTITY_FILE}"))
            if (other["name"], other["competition"]) == (name, competition)
        ]
        if nearest := min(differences, key=len, default=None):
            reason = f"This is a new {name} study. The earlier one differs in: {some(nearest)}."
        write_atomically(folder / IDENTITY_FILE, json.dumps(record, indent=1).encode())
    return folder, reason
