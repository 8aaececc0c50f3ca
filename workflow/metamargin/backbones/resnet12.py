"""ResNet-12 (Oreshkin, Rodríguez and Lacoste, 2018), as Meta-Baseline's `resnet12-wide` has it.

MetaOptNet's has the same widths, but also dropout and DropBlock.
"""

import torch.nn.functional as F
from torch import Tensor, nn

WIDTHS = (64, 160, 320, 640)
#: Of Meta-Baseline's `resnet12`.
NARROW_WIDTHS = (64, 128, 256, 512)
LEAK = 0.1

cost = {"milliseconds": 130, "training_mb": 35, "inference_mb": 8, "weight_mb": 48}


def backbone(narrow: bool = False) -> nn.Module:
    """Build four residual blocks, which give a 640×5×5 map at 84 pixels, or 512×5×5 if `narrow`."""
    widths = NARROW_WIDTHS if narrow else WIDTHS
    return nn.Sequential(*map(_Block, (3, *widths), widths))


class _Block(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            *_convolution(channels, width, 3),
            nn.LeakyReLU(LEAK, inplace=True),
            *_convolution(width, width, 3),
            nn.LeakyReLU(LEAK, inplace=True),
            *_convolution(width, width, 3),
        )
        self.shortcut = nn.Sequential(*_convolution(channels, width, 1))

    def forward(self, maps: Tensor) -> Tensor:
        # The activation only rises, so pooling first gives the same from a quarter of the values.
        pooled = F.max_pool2d(self.residual(maps) + self.shortcut(maps), 2)
        return F.leaky_relu(pooled, LEAK)


def _convolution(channels: int, width: int, side: int) -> tuple[nn.Module, nn.Module]:
    layer = nn.Conv2d(channels, width, side, padding=side // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, LEAK, mode="fan_out")
    return layer, nn.BatchNorm2d(width)
