"""From a trial's recipe to its boxes, through the pipeline's own functions."""

from functools import cache, partial

from kit.data.boxes import Boxes
from kit.pipelines.detection import Models, predict, train
from kit.pipelines.inputs import Inputs, read_weights
from kit.pipelines.recipe import Recipe
from kit.pipelines.run import Display, nested_run
from kit.pipelines.trained import SECTIONS, keep_models, kept_models, trains_alike
from kit.runtime.cache import Cache
from kit.runtime.flow import Execution
from kit.runtime.machine import Machine
from kit.runtime.memory import InMemory
from kit.runtime.tracking import Tracker
from kit.tuning.parts import Part

REMEMBERED = 4  # results per stage: one for each part that a trial may reach, and one more


class Evaluator:
    """Training goes through the stage cache, where the winner's run finds it. The rest does not.

    The starting recipe's models are kept with the study's run, so a study that is resumed after
    the cache is gone goes on with the very same ones.
    """

    def __init__(
        self,
        start: Recipe,
        data: Inputs,
        models: Models,
        machine: Machine,
        store: Cache,
        tracker: Tracker,
        run_id: str,
        display: Display,
    ) -> None:
        self._start, self._data = start, data
        self._trained = {**models.trained, **kept_models(tracker, store, run_id)}
        self._keep = partial(keep_models, tracker, run_id)
        self._weights = cache(lambda name: read_weights(name, store.digests, download=True))
        self._training = Execution(machine, store, partial(nested_run, tracker, run_id, display))
        self._flow = InMemory(machine, store, display.progress, REMEMBERED)

    def models(self, recipe: Recipe) -> Models:
        shared = [name for name in SECTIONS if trains_alike(name, recipe, self._start)]
        ready = {name: model for name, model in self._trained.items() if name in shared}
        detector, backbone = map(self._weights, (recipe.detector, recipe.classifier.backbone))
        models = train(self._training, recipe, self._data, Models(detector, backbone, ready))
        if new := {n: m for n, m in models.trained.items() if n in shared and n not in ready}:
            self._keep(new)
            self._trained |= new
        return models

    def rank(self, recipe: Recipe, models: Models, part: Part) -> Boxes:
        return predict(self._flow, recipe, part.frames, models).get()
