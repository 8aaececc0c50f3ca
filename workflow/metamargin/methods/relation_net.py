"""Relation networks (Sung et al., 2018)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from metamargin.backbones.conv4 import WIDTH, Conv4, ConvBlock
from metamargin.methods.base import Method, Setup, class_means


class RelationNet(Method):
    """A small network scores each pair of a query's map and a class's mean map."""

    title = "RelationNet"
    within_theory = True
    smallest_image = 22
    cost = {"time": 1.3, "memory": 1.2, "feature_kb": 93}
    episodes_at_once = 1
    smallest_map = 4

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        channels, side, _ = self.shape
        padding = 1 if side < 10 else 0  # or a small image would leave no map
        self.first = ConvBlock(2 * channels, padding=padding, momentum=1)
        self.second = ConvBlock(WIDTH, padding=padding, momentum=1)
        side = ((side + 2 * padding - 2) // 2 + 2 * padding - 2) // 2
        # A last bias would raise all classes' scores alike, which neither loss can see.
        self.judge = nn.Sequential(
            nn.Linear(WIDTH * side**2, 8), nn.ReLU(), nn.Linear(8, 1, bias=False)
        )

    def own_backbone(self) -> nn.Module:
        return Conv4(keep_detail=True)

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        classes = class_means(support, labels)
        with self.reduced_precision(queries):
            # Convolving a concatenated pair is convolving its halves and adding, so each map
            # is convolved once, not once for every pair that it is in.
            class_weight, query_weight = self.first.weight.chunk(2, dim=1)
            pairs = (
                self._convolve(queries, query_weight)[:, :, None]
                + self._convolve(classes, class_weight)[:, None, :]
            )
            relations = self.second(self.first.finish(pairs.flatten(0, 2).movedim(-1, 1)))
        return self.judge(relations.flatten(1).to(queries.dtype)).view(pairs.shape[:3])

    def _convolve(self, maps: Tensor, weight: Tensor) -> Tensor:
        """(episodes, n, channels, h, w) to (episodes, n, h, w, channels)."""
        flat = maps.flatten(0, 1).contiguous(memory_format=torch.channels_last)
        convolved = F.conv2d(flat, weight, padding=self.first.padding)
        return convolved.movedim(1, -1).unflatten(0, maps.shape[:2])
