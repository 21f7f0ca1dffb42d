import copy

import pytest
import torch
from torch import nn

from kit.models.winograd import WinogradConv, use_winograd


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 4, 4), (3, 7, 10), (1, 12, 20), (1, 70, 93)])
@pytest.mark.parametrize("bias", [True, False])
def test_it_equals_the_direct_convolution(shape, bias):
    torch.manual_seed(0)
    conv = nn.Conv2d(64, 80, 3, padding=1, bias=bias)
    images = torch.randn(shape[0], 64, *shape[1:])
    with torch.no_grad():
        torch.testing.assert_close(WinogradConv(conv)(images), conv(images), atol=1e-4, rtol=0)


def test_other_convolutions_are_left_alone():
    others = [{"stride": 2}, {"groups": 2}, {"dilation": 2}, {"padding_mode": "reflect"}]
    model = nn.Sequential(*(nn.Conv2d(64, 64, 3, padding=1, **more) for more in [{}, *others]))
    changed = copy.deepcopy(model)
    use_winograd(changed)
    assert [type(layer) for layer in changed] == [WinogradConv] + [nn.Conv2d] * 4
