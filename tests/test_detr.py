import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from helpers import CPU, frames_of, settings, weights_at

from kit.demo.models import build_backbone
from kit.errors import UserError
from kit.stages.detection.propose import propose

MEAN, DEVIATION = np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.25, 0.3])
RESNET = {"embedding_size": 8, "hidden_sizes": [8, 16, 32, 64], "depths": [1] * 4}
LAYERS = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 9}
LAYERS |= {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "num_labels": 3}


def resnet(*stages):
    return transformers.ResNetConfig(**RESNET, out_indices=list(stages))


def rt_detr():
    backbone = transformers.RTDetrResNetConfig(**RESNET, out_indices=[2, 3, 4])
    sizes = {"encoder_in_channels": [16, 32, 64], "encoder_hidden_dim": 32}
    every_position = {"num_queries": 12 * 16 + 6 * 8 + 3 * 4}  # so that rounding selects no others
    return transformers.RTDetrConfig(
        backbone_config=backbone, decoder_in_channels=[32] * 3, **sizes, **LAYERS | every_position
    )


def yolos():
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    return transformers.YolosConfig(
        **sizes, num_attention_heads=2, num_detection_tokens=9, image_size=[64, 64], num_labels=3
    )


# The configuration, and whether its scores are a softmax with a "no object" class.
FAMILIES = {
    "detr": (lambda: transformers.DetrConfig(backbone_config=resnet(4), **LAYERS), True),
    "conditional": (
        lambda: transformers.ConditionalDetrConfig(backbone_config=resnet(4), **LAYERS),
        False,
    ),
    "deformable": (
        lambda: transformers.DeformableDetrConfig(backbone_config=resnet(2, 3, 4), **LAYERS),
        False,
    ),
    "rt-detr": (rt_detr, False),
    "yolos": (yolos, True),
}


def save_model(config, folder):
    torch.manual_seed(0)
    model = transformers.AutoModelForObjectDetection.from_config(config).eval()
    for name, values in model.state_dict().items():
        if name.endswith(("running_var", "running_mean")):
            values.uniform_(0.2, 0.9)
        elif "bbox" in name or "class" in name:
            values.normal_(0, 0.1)
        elif (
            values.ndim == 4 and values.numel()
        ):  # Larger than at first, so that positions differ in score.
            torch.nn.init.kaiming_normal_(values)
    model.save_pretrained(folder)
    scaling = {"image_mean": MEAN.tolist(), "image_std": DEVIATION.tolist()}
    (folder / "preprocessor_config.json").write_text(json.dumps(scaling))
    return model


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.03)])
def test_boxes_equal_the_plain_models(job, tmp_path, family, precision, tolerance):
    config, has_no_object = FAMILIES[family]
    model = save_model(config(), tmp_path / "model")
    pixels = np.random.default_rng(0).integers(256, size=(96, 128, 3), dtype=np.uint8)
    with torch.no_grad():
        plain = model(
            torch.tensor((pixels / 255 - MEAN) / DEVIATION).float().permute(2, 0, 1)[None]
        )
    logits, (x, y, w, h) = plain.logits[0], plain.pred_boxes[0].numpy().T
    scores = logits.softmax(1)[:, :-1].sum(1) if has_no_object else logits.sigmoid().amax(1)
    corners = np.stack([x - w / 2, y - h / 2, x + w / 2, y + h / 2], axis=1).clip(0, 1)
    expected = np.column_stack([corners, scores])

    job = replace(job, hardware=replace(CPU, precision=precision))
    asked = settings("propose.input_size=128", "propose.floor=0").propose
    boxes = propose(asked, job, frames_of(tmp_path, pixels), weights_at(tmp_path / "model"))
    ours = np.column_stack([boxes.xyxy / [128, 96, 128, 96], boxes["score"]])
    assert len(ours) == len(expected)
    assert (np.diff(boxes["score"]) <= 0).all()
    errors = np.abs(ours[:, None] - expected).max(axis=2).min(axis=1)
    assert errors.max() < tolerance


def test_a_backbone_given_as_the_detector_is_refused(job, tmp_path):
    build_backbone(tmp_path / "backbone")
    frames = frames_of(tmp_path, np.zeros((40, 40, 3), np.uint8))
    with pytest.raises(UserError, match="cannot be loaded as a detector"):
        propose(settings().propose, job, frames, weights_at(tmp_path / "backbone"))
