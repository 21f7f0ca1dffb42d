"""Where a run happens, as opposed to what it computes."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from kit.errors import UserError

Precision = Literal["bf16", "fp32"]


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: Precision
    windows: int  # per forward pass of the detector
    crops: int  # per forward pass of the classifier
    train_crops: int  # per backward pass; gradients accumulate up to the recipe's batch
    workers: int  # threads that decode images


@dataclass
class Machine:
    """Settings of the machine. Only the precision changes results.

    Parameters
    ----------
    device
        `cpu`, `cuda` or `cuda:N`. `auto` takes a GPU if there is one.
    precision
        `auto` is bf16 where the hardware has it.
    windows
        Windows per detector pass. [default: 32 on a GPU, 1 on a CPU]
    crops
        Crops per classifier pass. [default: 64 on a GPU, 32 on a CPU]
    train_crops
        Crops per training pass. Gradients accumulate up to the recipe's batch size.
    workers
        Threads that decode images ahead of the model. [default: one per core, up to 16]
    cache
        The cache folder. It is always safe to delete.
    """

    device: str = "auto"
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    windows: int | None = None
    crops: int | None = None
    train_crops: int = 24
    workers: int | None = None
    cache: Path = field(default=Path("cache"))

    def __post_init__(self) -> None:
        for name in ("windows", "crops", "train_crops", "workers"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise UserError(f"--{name.replace('_', '-')} must be 1 or more, not {value}.")

    @property
    def decoders(self) -> int:
        """Apart from `hardware`, so that checking images does not import torch."""
        return self.workers or min(os.cpu_count() or 1, 16)

    @cached_property
    def hardware(self) -> Hardware:
        import torch

        gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        devices = [*(["cuda", *gpus] if gpus and torch.cuda.is_available() else []), "cpu"]
        device = devices[0] if self.device == "auto" else self.device
        if device not in devices:
            raise UserError(f"There is no device {device} here. Choose from: {', '.join(devices)}.")
        if on_gpu := device != "cpu":
            has_bf16 = torch.cuda.get_device_capability(device) >= (8, 0)
        else:
            has_bf16 = torch.cpu._is_avx512_bf16_supported()
        native: Precision = "bf16" if has_bf16 else "fp32"
        return Hardware(
            device=device,
            precision=native if self.precision == "auto" else self.precision,
            windows=self.windows or (32 if on_gpu else 1),
            crops=self.crops or (64 if on_gpu else 32),
            train_crops=self.train_crops,
            workers=self.decoders,
        )
