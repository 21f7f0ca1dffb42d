"""The validity head: does a crop resemble known members of the class that it was given?"""

from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from kit.data.boxes import Array, Boxes, split_by
from kit.data.holdout import hold_out
from kit.errors import UserError
from kit.models.settings import Schedule
from kit.runtime.job import Job
from kit.runtime.outputs import Arrays

CANDIDATES_PER_PASS = 512
REFERENCES = "references"


class ValiditySettings(Schedule):
    references: Annotated[int, Field(ge=1, le=256)]
    layers: PositiveInt
    width: Annotated[int, Field(gt=0, multiple_of=32)]
    rate: PositiveFloat


def train_validity(settings: ValiditySettings, job: Job, labels: Boxes, crops: Arrays) -> Arrays:
    """Each labelled crop is shown with references of its own class, and of another one."""
    import torch

    from kit.models.training import fit, seed_torch
    from kit.models.validity import ValidityHead

    classes = np.searchsorted(crops["categories"], labels["category"])
    if len(crops["categories"]) < 2:
        raise UserError("The validity head needs two classes. Set fuse.weights.validity=0.")
    held = hold_out(labels["group"], classes, settings.validation, settings.seed)
    known = np.flatnonzero(~held)
    members = [known[rows] for rows in split_by(classes[known])]
    embeddings = torch.tensor(crops["embeddings"], device=job.hardware.device)
    seed_torch(settings.seed)
    model = ValidityHead(embeddings.shape[1], settings.width, settings.layers)
    model.to(job.hardware.device)

    def loss(rows: Array) -> torch.Tensor:
        random = np.random.default_rng(int(torch.randint(2**31, ())))
        others = (classes[rows] + random.integers(1, len(members), len(rows))) % len(members)
        candidates, asked = np.tile(rows, 2), np.concatenate([classes[rows], others])
        references = np.stack(
            [
                draw_references(members[wanted], settings.references, random, labels.image, row)
                for row, wanted in zip(candidates, asked, strict=True)
            ]
        )
        logits = model(model.embed(embeddings[references]), model.embed(embeddings[candidates]))
        truth = torch.tensor(asked == classes[candidates], device=logits.device).float()
        bce = torch.nn.functional.binary_cross_entropy_with_logits
        return bce(logits.float(), truth, reduction="sum") / 2

    rates = [(model.parameters(), settings.rate)]
    weights = fit(model, rates, loss, held, settings, CANDIDATES_PER_PASS, job)
    random = np.random.default_rng(settings.seed)
    chosen = [draw_references(rows, settings.references, random) for rows in split_by(classes)]
    return Arrays(
        weights | {REFERENCES: crops["embeddings"][np.stack(chosen)]},
        settings.model_dump(include={"width", "layers"}),
    )


def draw_references(
    members: Array,
    count: int,
    random: np.random.Generator,
    image: Array | None = None,
    candidate: int = -1,
) -> Array:
    """`count` of a class's members. A small class repeats its members as evenly as it can.

    They avoid the candidate's frame, or failing that the candidate, unless it is the only member.
    """
    if image is not None:
        choices = (members[image[members] != image[candidate]], members[members != candidate])
        members = next((choice for choice in choices if len(choice)), members)
    return np.resize(random.choice(members, min(count, len(members)), replace=False), count)


def validity(job: Job, crops: Arrays, head: Arrays) -> Arrays:
    """`validity` [N]: the probability that each crop belongs to its most likely class."""
    import torch

    from kit.models.precision import autocast, require_finite
    from kit.models.training import restore
    from kit.models.validity import ValidityHead

    device = job.hardware.device
    model = ValidityHead(head[REFERENCES].shape[2], head.facts["width"], head.facts["layers"])
    restore(model, {name: value for name, value in head.arrays.items() if name != REFERENCES})
    model.to(device).eval()
    classes = crops["logits"].argmax(axis=1)
    logits = torch.empty(len(classes), dtype=torch.float64)
    with torch.inference_mode(), autocast(job.hardware):
        references = model.embed(torch.tensor(head[REFERENCES], device=device))
        for start in range(0, len(classes), CANDIDATES_PER_PASS):
            job.progress("crops", start, len(classes))
            rows = slice(start, start + CANDIDATES_PER_PASS)
            candidates = model.embed(torch.tensor(crops["embeddings"][rows], device=device))
            logits[rows] = model(references[classes[rows]], candidates).cpu()
    require_finite(logits, "validity head")
    return Arrays({"validity": logits.sigmoid().numpy()})
