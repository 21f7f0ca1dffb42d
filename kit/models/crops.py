"""Crops of boxes, cut on the device."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import roi_align

from kit.data.boxes import Array, Boxes, split_by
from kit.data.frames import Frames, ahead
from kit.runtime.machine import Hardware


def with_context(boxes: Boxes, frames: Frames, context: float) -> Array:
    """[N, 4] xyxy: each box grown `context` times about its centre, and clipped to its frame."""
    xyxy = boxes.xyxy
    margin = (xyxy[:, 2:] - xyxy[:, :2]) * (context - 1) / 2
    return (xyxy + np.hstack([-margin, margin])).clip(0, np.tile(frames.sizes[boxes.image], 2))


def crop_batches(
    frames: Frames, boxes: Boxes, context: float, size: int, hardware: Hardware
) -> Iterator[tuple[Array, Tensor]]:
    """Row positions and their [N, 3, size, size] bytes, in batches that span frames."""
    regions = torch.from_numpy(with_context(boxes, frames, context)).float().to(hardware.device)
    groups = split_by(boxes.image)
    decoded = ahead(frames.read, (boxes.image[rows[0]] for rows in groups), hardware.workers)
    positions: list[Array] = []
    crops: list[Tensor] = []
    room = hardware.crops
    for rows, pixels in zip(groups, decoded, strict=True):
        frame = torch.from_numpy(pixels).to(hardware.device).permute(2, 0, 1)[None].contiguous()
        frame = frame.float()
        while len(rows):
            part, rows = rows[:room], rows[room:]
            # With no fixed sampling ratio each output pixel averages all the pixels that it covers.
            crops.append(roi_align(frame, [regions[part]], size, aligned=True).round_().byte())
            positions.append(part)
            room -= len(part)
            if not room:
                yield np.concatenate(positions), torch.cat(crops)
                positions, crops, room = [], [], hardware.crops
    if positions:
        yield np.concatenate(positions), torch.cat(crops)
