"""3x3 convolutions by Winograd's minimal filtering, for CPUs that lack bf16.

Such a CPU already runs direct convolutions at its arithmetic peak, so only fewer multiplications
help. F(4x4, 3x3) needs a quarter as many, and agrees with the direct result to about 1e-5.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

TILE = 4
PATCH = TILE + 2
POINTS = [0, 1, -1, 2, -0.5]  # of interpolation; these round less than the usual 2 and -2
FEWEST_CHANNELS = 64  # with fewer, the transforms cost more than they save


def use_winograd(model: nn.Module) -> None:
    for name, module in list(model.named_modules()):
        if (
            type(module) is nn.Conv2d
            and (module.kernel_size, module.padding) == ((3, 3), (1, 1))
            and (module.stride, module.dilation, module.groups) == ((1, 1), (1, 1), 1)
            and module.padding_mode == "zeros"
            and min(module.in_channels, module.out_channels) >= FEWEST_CHANNELS
        ):
            model.set_submodule(name, WinogradConv(module))


class WinogradConv(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        to_points = torch.linalg.inv(_evaluation(PATCH)).T.contiguous()
        from_points = _evaluation(TILE).T.contiguous()
        self.before = torch.kron(to_points, to_points).float()  # [36, 36]
        self.after = torch.kron(from_points, from_points).float()  # [16, 36]
        kernel = conv.weight.detach().double().permute(2, 3, 1, 0).flatten(0, 1)
        spread = torch.kron(_evaluation(3), _evaluation(3))
        self.kernel = torch.tensordot(spread, kernel, dims=1).float()  # [36, in, out]
        self.bias = torch.zeros(conv.out_channels) if conv.bias is None else conv.bias.detach()

    def forward(self, images: Tensor) -> Tensor:
        count, channels, height, width = images.shape
        margins = (0, 0, 1, 1 + -width % TILE, 1, 1 + -height % TILE)
        padded = functional.pad(images.permute(0, 2, 3, 1), margins)
        patches = padded.unfold(1, PATCH, TILE).unfold(
            2, PATCH, TILE
        )  # [N, rows, columns, C, 6, 6]
        rows, columns = patches.shape[1:3]
        result = images.new_empty(count, rows, TILE, columns, TILE, len(self.bias))
        for image, out in zip(patches, result, strict=True):
            points = self.before @ image.permute(3, 4, 0, 1, 2).reshape(PATCH**2, -1)
            products = torch.bmm(points.view(PATCH**2, -1, channels), self.kernel)
            tiles = (self.after @ products.flatten(1)).view(TILE, TILE, rows, columns, -1)
            torch.add(tiles.permute(2, 0, 3, 1, 4), self.bias, out=out)
        whole = result.view(count, rows * TILE, columns * TILE, -1)
        return whole[:, :height, :width].permute(0, 3, 1, 2)


def _evaluation(terms: int) -> Tensor:
    """[6, terms]: a polynomial's values at the points, and at infinity, from its coefficients."""
    powers = torch.tensor(POINTS, dtype=torch.float64)[:, None] ** torch.arange(terms)
    return torch.cat([powers, torch.eye(terms, dtype=torch.float64)[-1:]])
