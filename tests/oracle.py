"""The scorer's figures, from pycocotools itself."""

import io
from contextlib import redirect_stdout

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from kit.eval.average_precision import Figures


def dataset(boxes, images, categories):
    """Annotations are numbered from 1, because pycocotools takes a match with id 0 for a miss."""
    blank = np.zeros(len(boxes))
    crowd, score = (boxes.columns.get(name, blank) for name in ("crowd", "score"))
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in images],
        "categories": [{"id": category} for category in categories],
        "annotations": [
            {
                "id": row + 1,
                "image_id": int(boxes.image[row]),
                "category_id": int(boxes["category"][row]),
                "bbox": box,
                "area": box[2] * box[3],
                "iscrowd": int(crowd[row]),
                "score": float(score[row]),
            }
            for row, box in enumerate(boxes.xywh.tolist())
        ],
    }
    coco.createIndex()
    return coco


def pycocotools_figures(truth, predictions):
    """What `evaluate` must return. With no truth to find, pycocotools' -1 becomes 0."""
    images = np.union1d(truth.image, predictions.image).tolist()
    categories = np.union1d(truth["category"], predictions["category"]).astype(int).tolist()
    with redirect_stdout(io.StringIO()):
        run = COCOeval(*(dataset(b, images, categories) for b in (truth, predictions)), "bbox")
        run.evaluate()
        run.accumulate()
        run.summarize()
    precision = run.eval["precision"][..., 0, -1]
    per_class = {id: float(precision[..., k].mean()) for k, id in enumerate(categories)}
    return Figures(
        *np.maximum(run.stats[[0, 1, 2, 8]], 0).tolist(),
        {id: value for id, value in per_class.items() if value >= 0},
    )
