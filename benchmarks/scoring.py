"""Time to score the same boxes under new scores, against the fastest COCO scorers.

pip install hotcoco ultrafast-pycocotools
python benchmarks/scoring.py
"""

import io
import json
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from time import perf_counter
from types import ModuleType

import hotcoco
import numpy as np
import ultrafast_pycocotools
from rich.console import Console
from rich.table import Table
from synthetic import detections

from kit.data.boxes import Array, Boxes
from kit.eval.average_precision import MAX_AREA, Scorer, evaluate

ROUNDS = 9
# Name: the generator's arguments, and the decimals that scores are rounded to.
CASES: dict[str, tuple[dict[str, int], int]] = {
    "paper's view": ({}, 15),
    "tied scores": ({}, 2),
    "crowded": ({"images": 150, "true_boxes": 15_000, "classes": 4, "duplicates": 6}, 15),
    "ten times": ({"images": 11_910, "true_boxes": 55_750, "predictions": 1_191_000}, 15),
}
Score = Callable[[Array], float]


def coco_document(truth: Boxes, predictions: Boxes) -> str:
    images = np.union1d(truth.image, predictions.image).tolist()
    rows = zip(truth.image.tolist(), truth["category"].tolist(), truth.xywh.tolist(), strict=True)
    document = {
        "images": [{"id": id, "width": 1920, "height": 1080} for id in images],
        "categories": [{"id": id, "name": str(id)} for id in np.unique(truth["category"]).tolist()],
        "annotations": [
            {"id": id, "image_id": image, "category_id": category, "bbox": box}
            | {"area": box[2] * box[3], "iscrowd": 0}
            for id, (image, category, box) in enumerate(rows, 1)
        ],
    }
    return json.dumps(document)


def peer(library: ModuleType, truth: Boxes, predictions: Boxes, lean: bool = True) -> Score:
    """A peer at its leanest: truth loaded once, an array of results, one area range, one cap."""
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        path = Path(folder) / "truth.json"
        path.write_text(coco_document(truth, predictions))
        labels = library.COCO(str(path))
    results = np.column_stack(
        [predictions.image, predictions.xywh, predictions["score"], predictions["category"]]
    )

    def score(scores: Array) -> float:
        results[:, 5] = scores
        with redirect_stdout(io.StringIO()):
            run = library.COCOeval(labels, labels.loadRes(results), "bbox")
            if lean:
                params = run.params
                params.areaRng, params.areaRngLbl, params.maxDets = [[0, MAX_AREA]], ["all"], [100]
                run.params = params
            run.evaluate()
            run.accumulate()
        precision = np.asarray(run.eval["precision"])[..., 0, -1]
        return float(precision[precision >= 0].mean())

    return score


def measure(truth: Boxes, predictions: Boxes, decimals: int) -> dict[str, float]:
    """Median milliseconds. The scorers take turns, so a busy machine slows them all alike."""
    scorer = Scorer(truth, predictions)
    scorers: dict[str, Score] = {
        "kit": lambda scores: scorer(scores).score,
        "kit, one shot": lambda scores: (
            evaluate(truth, predictions.with_columns(score=scores)).score
        ),
        "hotcoco": peer(hotcoco, truth, predictions),
        "ultrafast": peer(ultrafast_pycocotools, truth, predictions),
    }
    rng = np.random.default_rng(0)
    seconds: dict[str, list[float]] = {name: [] for name in scorers}
    for _ in range(ROUNDS):
        scores = (predictions["score"] * rng.uniform(0.5, 1, len(predictions))).round(decimals)
        values = {}
        for name, score in scorers.items():
            start = perf_counter()
            values[name] = score(scores)
            seconds[name].append(perf_counter() - start)
        if np.ptp(list(values.values())) > 1e-9:
            raise SystemExit(f"The scorers disagree: {values}")
    return {name: 1000 * float(np.median(times)) for name, times in seconds.items()}


def main() -> None:
    results = {
        name: measure(*detections(**sizes), decimals) for name, (sizes, decimals) in CASES.items()
    }
    names = next(iter(results.values()))
    table = Table("ms per scoring", *names, "speed-up", caption="All agree to 1e-9.")
    for case, times in results.items():
        speed_up = min(times["hotcoco"], times["ultrafast"]) / times["kit"]
        table.add_row(case, *(f"{ms:.1f}" for ms in times.values()), f"{speed_up:.1f}x")
    Console().print(table)


if __name__ == "__main__":
    main()
