"""Conv-4, and the loss that PyTorch lacks."""

import torch.nn.functional as F
from torch import Tensor, nn


def block(channels: int, padding: int = 1, pool: bool = True, **norm: float) -> nn.Sequential:
    convolution = nn.Conv2d(channels, 64, 3, padding=padding)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out")
    layers = [convolution, nn.BatchNorm2d(64, **norm), nn.ReLU()]
    return nn.Sequential(*layers, nn.MaxPool2d(2)) if pool else nn.Sequential(*layers)


def conv4(**norm: float) -> nn.Sequential:
    return nn.Sequential(*(block(channels, **norm) for channels in (3, 64, 64, 64)), nn.Flatten())


def conv4_pooling(pooled: int) -> nn.Sequential:
    """Maps from four blocks, of which the first `pooled` pool."""
    return nn.Sequential(*(block(64 if depth else 3, pool=depth < pooled) for depth in range(4)))


def conv4_maps() -> nn.Sequential:
    """RelationNet's variant."""
    return nn.Sequential(block(3, 0), block(64, 0), block(64, pool=False), block(64, pool=False))


def conv4_regions() -> nn.Sequential:
    """SAML's variant, whose first two blocks pool ahead of the normalisation."""
    blocks = [block(channels, 0, pool=False) for channels in (3, 64, 64, 64)]
    for each in blocks[:2]:
        each.insert(1, nn.MaxPool2d(2))
    return nn.Sequential(*blocks)


def conv4_width(image_size: int) -> int:
    return 64 * (image_size // 16) ** 2


def multi_margin(scores: Tensor, labels: Tensor, rho: float) -> Tensor:
    way = scores.shape[1]
    hinges = F.relu(1 - (scores.gather(1, labels[:, None]) - scores) / rho)
    return (hinges * (1 - F.one_hot(labels, way))).sum(1).mean() / (way - 1)
