"""A frozen vision transformer with LoRA adapters, and a linear head on its CLS token."""

import inspect
from collections.abc import Iterator
from functools import lru_cache

import torch
from torch import Tensor, nn

from kit.data.boxes import Array, Boxes
from kit.data.frames import Frames
from kit.errors import UserError
from kit.models.crops import crop_batches
from kit.models.hub import Weights
from kit.models.precision import InFp32, autocast, for_inference, require_finite
from kit.models.pretrained import Normalise, load_pretrained
from kit.models.settings import Lora
from kit.models.training import restore
from kit.runtime.machine import Hardware
from kit.runtime.outputs import Arrays


class CpuDropout(nn.Dropout):
    """Takes four decisions from each random number. torch draws one per value, on one thread."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        bits = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: values.numel()].view(values.shape)
        kept = draws >= int(self.p * 2**16) - 2**15
        return values * kept.to(values.dtype).div_(1 - self.p)


class Classifier(nn.Module):
    def __init__(self, backbone: Weights, lora: Lora, classes: int, hardware: Hardware) -> None:
        from peft import LoraConfig, get_peft_model

        super().__init__()
        model = load_pretrained("AutoModel", backbone, "backbone")
        if not hasattr(model.config, "patch_size") or not hasattr(model.config, "hidden_size"):
            raise UserError(
                f"{backbone.name} is not a vision transformer such as DINOv2 or DINOv3."
            )
        linear = [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]
        for wanted in lora.modules:
            if not any(f".{name}".endswith(f".{wanted}") for name in linear):
                known = dict.fromkeys(name.rpartition(".")[2] for name in linear)
                raise UserError(
                    f"classifier.lora.modules names {wanted}, which {backbone.name} does not "
                    f"have. Its linear modules are: {', '.join(known)}."
                )
        resizable = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizable else {}
        config = LoraConfig(
            r=lora.rank,
            lora_alpha=lora.alpha,
            lora_dropout=lora.dropout,
            target_modules=lora.modules,
        )
        self.normalise = Normalise(backbone)
        self.backbone = get_peft_model(model, config)
        for name, _ in list(self.named_modules()):
            if name.endswith("lora_dropout.default") and lora.dropout and hardware.device == "cpu":
                self.set_submodule(name, CpuDropout(lora.dropout))
        self.width: int = model.config.hidden_size
        self.head = InFp32(nn.Linear(self.width, classes), hardware)
        self.to(hardware.device)

    def train(self, mode: bool = True) -> "Classifier":
        """Only the adapters' dropout follows the mode, since the backbone is frozen."""
        super().train(False)
        for name, module in self.named_modules():
            if name.endswith("lora_dropout"):
                module.train(mode)
        return self

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """From [N, 3, S, S] bytes to [N, classes] logits and [N, width] embeddings."""
        pixels = self.normalise(crops).contiguous(memory_format=torch.channels_last)
        embeddings = self.backbone(pixel_values=pixels, **self.options).last_hidden_state[:, 0]
        return self.head(embeddings), embeddings


@lru_cache(maxsize=1)  # A study asks for the same one in every trial.
def load_classifier(trained: Arrays, backbone: Weights, hardware: Hardware) -> Classifier:
    """A trained classifier for inference, with its adapters merged into the backbone."""
    if trained.facts["backbone_digest"] != backbone.digest:
        raise UserError(
            f"{backbone.name} no longer holds the weights that this classifier was trained on. "
            "Restore them, or train again."
        )
    lora = Lora(**trained.facts["lora"])
    model = Classifier(backbone, lora, len(trained.facts["categories"]), hardware)
    restore(model, trained.arrays)
    model.backbone = model.backbone.merge_and_unload()
    for_inference(model, hardware)
    return model


def classify_boxes(
    trained: Arrays,
    backbone: Weights,
    frames: Frames,
    boxes: Boxes,
    context: float,
    hardware: Hardware,
) -> Iterator[tuple[Array, Array, Array]]:
    """Batches of row positions, fp32 logits and fp16 embeddings."""
    model = load_classifier(trained, backbone, hardware)
    for rows, crops in crop_batches(frames, boxes, context, trained.facts["crop_size"], hardware):
        with torch.inference_mode(), autocast(hardware):
            logits, embeddings = model(crops)
        require_finite(logits, "classifier")
        yield rows, logits.cpu().numpy(), embeddings.half().cpu().numpy()
