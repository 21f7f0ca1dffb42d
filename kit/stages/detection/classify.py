"""Class probabilities and an embedding for each box."""

import numpy as np

from kit.data.boxes import Boxes
from kit.data.documents import Settings
from kit.data.frames import Frames
from kit.models.hub import Weights
from kit.models.settings import Context
from kit.runtime.items import item_keys, key_bytes
from kit.runtime.job import Job
from kit.runtime.outputs import Arrays


class ClassifySettings(Settings):
    context: Context | None  # None is the context that the classifier was trained with


def classify(
    settings: ClassifySettings,
    job: Job,
    frames: Frames,
    boxes: Boxes,
    classifier: Arrays,
    backbone: Weights,
) -> Arrays:
    """Row for row with `boxes`: each one's likeliest `category` and its `confidence`.

    Also `embeddings` [N, width], and `logits` [N, classes] over `categories` [classes]. A later
    stage keeps its own result per crop under `keys` and the fact `items`.
    """
    context = settings.context or classifier.facts["context"]
    keys = item_keys(frames.keys[boxes.image], boxes.xyxy)
    with job.items(
        classifier=classifier.digest, backbone=backbone.digest, context=context
    ) as store:
        if len(new := store.missing(keys)):
            from kit.models.classifier import classify_boxes

            done = 0
            job.progress("crops", done, len(new))
            for rows, logits, embeddings in classify_boxes(
                classifier, backbone, frames, boxes.take(new), context, job.hardware
            ):
                store.add(keys[new[rows]], np.ones(len(rows)), logits=logits, embeddings=embeddings)
                job.progress("crops", done := done + len(rows), len(new))
        categories = np.array(classifier.facts["categories"])
        _, stored = store.get(
            keys,
            logits=np.empty((0, len(categories)), np.float32),
            embeddings=np.empty((0, classifier.facts["width"]), np.float16),
        )
    logits = stored["logits"].astype(np.float64)
    confidence = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
    category = categories[logits.argmax(axis=1)]
    stored |= {"categories": categories, "category": category, "confidence": confidence}
    return Arrays(stored | {"keys": key_bytes(keys)}, {"items": store.name})
