"""WRN-28-10 (Zagoruyko and Komodakis, 2016), in its pre-activation form."""

from torch import Tensor, nn

STEM = 16
#: Each group's width and stride.
GROUPS = ((160, 1), (320, 2), (640, 2))
BLOCKS_PER_GROUP = 4
cost = {"milliseconds": 1300, "training_mb": 125, "inference_mb": 20, "weight_mb": 140}


class WideResNet(nn.Sequential):
    """Gives a 640×21×21 map at 84 pixels."""

    def __init__(self) -> None:
        layers: list[nn.Module] = [_convolution(3, STEM)]
        channels = STEM
        for width, stride in GROUPS:
            for number in range(BLOCKS_PER_GROUP):
                layers.append(_Block(channels, width, 1 if number else stride))
                channels = width
        super().__init__(*layers, *_activation(channels))


def backbone() -> nn.Module:
    """Build WRN-28-10."""
    return WideResNet()


class _Block(nn.Module):
    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.activate = _activation(channels)
        self.residual = nn.Sequential(
            _convolution(channels, width, stride), *_activation(width), _convolution(width, width)
        )
        self.shortcut = None if channels == width else _convolution(channels, width, stride, side=1)

    def forward(self, maps: Tensor) -> Tensor:
        active = self.activate(maps)
        return self.residual(active) + (maps if self.shortcut is None else self.shortcut(active))


def _activation(channels: int) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(inplace=True))


def _convolution(channels: int, width: int, stride: int = 1, side: int = 3) -> nn.Conv2d:
    layer = nn.Conv2d(channels, width, side, stride, padding=side // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    return layer
