"""Meta DeepBDC (Xie, Long, Lv, Wang and Li, 2022)."""

import math
from typing import cast

import torch
from torch import Tensor, nn

from metamargin.backbones.conv4 import Conv4, ConvBlock
from metamargin.methods._fitting import to_prototypes
from metamargin.methods.base import Method, Setup, class_means


class DeepBDC(Method):
    """A prototypical network on the Brownian distance covariance matrices of the maps."""

    title = "Meta DeepBDC"
    cost = {"time": 1.1, "memory": 1.1, "feature_kb": 25}
    starts_from = "baseline"
    options = {"channels": {"type": "integer", "minimum": 2}}
    episodes_at_once = 1
    smallest_map = 2

    def __init__(self, setup: Setup, channels: int = 640) -> None:
        super().__init__(setup)
        given, *sides = self.shape
        self.reduce: nn.Module = nn.Identity()
        if channels < given:
            convolution = nn.Conv2d(given, channels, 1, bias=False)
            nn.init.kaiming_normal_(convolution.weight, mode="fan_out")
            self.reduce = nn.Sequential(convolution, nn.BatchNorm2d(channels), nn.ReLU())
            self.shape, self.width = (channels, *sides), channels * math.prod(sides)
        self.log_temperature = nn.Parameter(torch.tensor(-math.log(2 * math.prod(sides))))

    def own_backbone(self) -> nn.Module:
        """Build Conv-4 without its last pooling, which the authors take out of their ResNets."""
        backbone = Conv4()
        cast(ConvBlock, backbone[3]).pool = False
        return backbone

    def embed(self, images: Tensor) -> Tensor:
        """Return maps. At 640 channels their matrices would take 25 times the room to cache."""
        return self.reduce(super().embed(images))

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        prototypes, queries = class_means(self._matrices(support), labels), self._matrices(queries)
        if len(labels) == labels.shape[1]:  # one shot
            return queries @ prototypes.mT
        return 2 * to_prototypes(queries, prototypes, "squared")

    def _matrices(self, maps: Tensor) -> Tensor:
        """Return the double-centred distances between channels: the upper triangle, and zeros."""
        channels = maps.flatten(3)
        dots = channels @ channels.mT
        lengths = dots.diagonal(dim1=2, dim2=3)
        squares = (lengths[..., None] + lengths[..., None, :]).sub(dots, alpha=2).relu()
        distances = (self.log_temperature.exp() * squares + 1e-5).sqrt()
        means = distances.mean(3, keepdim=True)
        means = means - means.mean(2, keepdim=True) / 2
        return (distances - means - means.mT).triu().flatten(2)
