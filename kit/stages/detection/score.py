"""The competition's metric on each view."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from kit.data.boxes import Boxes
from kit.data.coco import Coco
from kit.data.targets import Target, held_out, split_digest
from kit.stages.detection.fuse import predictions_on

FIGURES = "figures.json"


@dataclass(frozen=True, eq=False)
class Scores:
    """Each view's figures, and the predictions that they were computed from."""

    figures: dict[str, dict[str, Any]]
    predictions: dict[str, Boxes]

    def save(self, folder: Path) -> None:
        (folder / FIGURES).write_text(json.dumps(self.figures, indent=1))
        for view, boxes in self.predictions.items():
            boxes.save(folder, view)

    @classmethod
    def load(cls, folder: Path) -> Self:
        figures = json.loads((folder / FIGURES).read_bytes())
        return cls(figures, {view: Boxes.load(folder, view) for view in figures})


def score(views: dict[str, Target], ranked: Boxes) -> Scores:
    from kit.eval.average_precision import class_agnostic, evaluate

    scores = Scores({}, {})
    for (name, view), held in zip(views.items(), held_out(views).values(), strict=True):
        truth, found = view.coco.labels, predictions_on(view.frames, ranked)
        proposals = ranked.with_columns(score=ranked["detector"]).on(view.frames)
        alone = evaluate(class_agnostic(truth), class_agnostic(proposals))
        scores.figures[name] = figures_of(view.coco, found) | {
            "detector_mAP": alone.score,
            "detector_AP50": alone.ap50,
            "detector_AR100": alone.ar100,
            "split": split_digest(view, held),
        }
        for part, mask in {"tuning_score": ~held, "held_out_score": held}.items():
            if mask[truth.image].any():
                own = (boxes.take(mask[boxes.image]) for boxes in (truth, found))
                scores.figures[name][part] = evaluate(*own).score
        scores.predictions[name] = found.with_columns(image_id=view.coco.image_ids[found.image])
    return scores


def figures_of(truth: Coco, predictions: Boxes) -> dict[str, Any]:
    """The score and its details. Classes with no true box are left out of the mean, and named."""
    from kit.eval.average_precision import evaluate

    figures = evaluate(truth.labels, predictions)
    names = truth.class_names
    return {
        "score": figures.score,
        "AP50": figures.ap50,
        "AP75": figures.ap75,
        "AR100": figures.ar100,
        "per_class": {names[id]: value for id, value in figures.per_class.items()},
        "absent_classes": [name for id, name in names.items() if id not in figures.per_class],
    }
