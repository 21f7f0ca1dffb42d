"""LoRA training of the crop classifier, on labelled boxes and the proposals that match them."""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from kit.data.boxes import Array, Boxes
from kit.data.frames import Frames
from kit.data.holdout import hold_out
from kit.models.hub import Weights
from kit.models.settings import Context, Lora, Schedule, Side
from kit.runtime.job import Job
from kit.runtime.outputs import Arrays


class ClassifierSettings(Schedule):
    backbone: str
    crop_size: Side
    context: Context
    match_iou: Annotated[float, Field(gt=0, le=1)]
    lora: Lora
    lora_rate: PositiveFloat
    head_rate: PositiveFloat


def train_classifier(
    settings: ClassifierSettings,
    job: Job,
    frames: Frames,
    labels: Boxes,
    proposals: Boxes,
    backbone: Weights,
) -> Arrays:
    """A proposal that matches no label may be an unlabelled animal, so it is left out."""
    import torch

    from kit.models.classifier import Classifier
    from kit.models.training import fit, seed_torch

    examples = labelled_crops(labels, proposals, settings.match_iou)
    categories, targets = np.unique(examples["category"], return_inverse=True)
    held = hold_out(examples["group"], targets, settings.validation, settings.seed)
    seed_torch(settings.seed)
    model = Classifier(backbone, settings.lora, len(categories), job.hardware)
    crops = _cut_once(frames, examples, settings, job)

    def loss(rows: Array) -> torch.Tensor:
        logits, _ = model(torch.from_numpy(crops[rows]).to(job.hardware.device))
        truth = torch.from_numpy(targets[rows]).to(logits.device)
        return torch.nn.functional.cross_entropy(logits, truth, reduction="sum")

    rates = [
        (model.backbone.parameters(), settings.lora_rate),
        (model.head.parameters(), settings.head_rate),
    ]
    weights = fit(model, rates, loss, held, settings, job.hardware.train_crops, job)
    facts = settings.model_dump(include={"backbone", "crop_size", "context", "lora"})
    facts |= {"backbone_digest": backbone.digest, "width": model.width}
    return Arrays(weights, facts | {"categories": categories.tolist()})


def labelled_crops(labels: Boxes, proposals: Boxes, match_iou: float) -> Boxes:
    """The labels, then each matching proposal with its label's columns."""
    from kit.data.overlaps import nearest

    label, overlap = nearest(proposals.image, proposals.xyxy, labels.image, labels.xyxy)
    matched = overlap >= match_iou
    both = labels.take(np.concatenate([np.arange(len(labels)), label[matched]]))
    return Boxes.of(both.image, np.vstack([labels.xywh, proposals.xywh[matched]]), **both.columns)


def _cut_once(frames: Frames, examples: Boxes, settings: ClassifierSettings, job: Job) -> Array:
    """[N, 3, size, size] bytes, on disk, so that no epoch decodes a frame or fills the memory."""
    from kit.models.crops import crop_batches

    path, size = job.work / "crops.bytes", settings.crop_size
    shape = (len(examples), 3, size, size)
    if not path.exists() or path.stat().st_size != np.prod(shape):
        draft, done = path.with_suffix(".draft"), 0
        with draft.open("wb") as file:
            for rows, crops in crop_batches(frames, examples, settings.context, size, job.hardware):
                for row, crop in zip(rows, crops.cpu().numpy(), strict=True):
                    file.seek(row * crop.nbytes)
                    file.write(crop.tobytes())
                job.progress("crops", done := done + len(rows), len(examples))
        draft.replace(path)
    return np.memmap(path, np.uint8, "r", shape=shape)
