"""DN4: the deep nearest neighbour neural network (Li, Wang, Xu, Huo, Gao and Luo, 2019)."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from metamargin.backbones.conv4 import Conv4, ConvBlock
from metamargin.errors import UserError
from metamargin.methods.base import Method, Setup

#: The most cosines that the search holds at once: what suits a CPU's cache, and what fills a GPU.
CPU_COSINES, GPU_COSINES = 2**18, 2**26


class DN4(Method):
    """Each region of a query adds its highest cosines with the regions of a class's support."""

    title = "DN4"
    cost = {"time": 7, "memory": 1.5, "feature_kb": 111}
    options = {"neighbours": {"type": "integer", "minimum": 1}}
    backbone_only = True
    episodes_at_once = 1
    smallest_map = 2

    def __init__(self, setup: Setup, neighbours: int = 3) -> None:
        super().__init__(setup)
        self.neighbours, regions = neighbours, self.width // self.shape[0]
        if neighbours > regions:
            raise UserError(f"DN4's maps have {regions} regions. Set `neighbours` to at most that.")

    def own_backbone(self) -> nn.Module:
        """Build a Conv-4 that pools only in its first two blocks: 21×21 regions at 84 pixels."""
        backbone = Conv4()
        for depth in (2, 3):
            cast(ConvBlock, backbone[depth]).pool = False
        return backbone

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = (F.normalize(maps.flatten(3).mT, dim=3) for maps in (support, queries))
        episodes = zip(support, queries, strict=True)
        return torch.stack([self._episode(known, labels, unknown) for known, unknown in episodes])

    def _episode(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        """Score unit regions (n, regions, channels). Only the nearest enter the backward pass."""
        pool, regions = support.flatten(0, 1), queries.flatten(0, 1)
        together = max(64, (CPU_COSINES if pool.is_cpu else GPU_COSINES) // len(pool))
        nearest = torch.cat([self._search(pool, labels, part) for part in regions.split(together)])
        sums = F.embedding_bag(nearest.flatten(0, 1), pool, mode="sum")
        cosines = (sums.unflatten(0, nearest.shape[:2]) * regions[:, None]).sum(2)
        return cosines.view(*queries.shape[:2], -1).sum(1)

    @torch.no_grad()
    def _search(self, pool: Tensor, labels: Tensor, regions: Tensor) -> Tensor:
        """Return the rows of `pool` nearest to each region, (regions, way, neighbours)."""
        cosines, found = pool @ regions.T, []
        per_image = len(pool) // len(labels)
        outside = labels.T[:, :, None].log()  # −∞ where an image is of another class
        for _ in range(self.neighbours):
            best, rows = _maxima(cosines, per_image)
            _, images = _maxima((best + outside).flatten(0, 1), len(labels))
            found.append(rows.gather(0, images % len(labels)))
            cosines.scatter_(0, found[-1], -torch.inf)
        return torch.stack(found, dim=2).transpose(0, 1)


def _maxima(table: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return each column's maximum in each run of `size` rows, and the row that holds it.

    Pooling with the columns as channels is vectorised on a CPU, where `max` and `topk` are not.
    """
    maps = table[None, :, None].permute(0, 3, 1, 2)
    best, rows = F.max_pool2d(maps, (size, 1), return_indices=True)
    return best[0, :, :, 0].T, rows[0, :, :, 0].T
