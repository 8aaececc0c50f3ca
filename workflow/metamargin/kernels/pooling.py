"""A 2×2 max-pool and ReLU, and the linear map that they are once their choices are known."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Selection(NamedTuple):
    """The values that pooling and ReLU kept. All maps are (N, C, H, W), with channels last."""

    #: Positive where ReLU kept a value.
    result: Tensor
    #: Each window's maximum, as row · width + column; None if nothing was pooled.
    indices: Tensor | None

    def mask(self, pooled: Tensor) -> Tensor:
        """Zero the values that ReLU dropped."""
        return torch.ops.aten.threshold_backward(pooled, self.result, 0)

    def gather(self, maps: Tensor) -> Tensor:
        """Take the values at the positions that pooling chose."""
        if self.indices is None:
            return maps
        chosen = _rows(maps).gather(1, _rows(self.indices))
        return chosen.unflatten(1, self.result.shape[2:]).movedim(-1, 1)

    def scatter(self, pooled: Tensor, size: Sequence[int]) -> Tensor:
        """Put values at the positions that pooling chose, in maps that are otherwise zero."""
        if self.indices is None:
            return pooled
        maps = pooled.new_zeros(len(pooled), size[0] * size[1], pooled.shape[1])
        maps.scatter_(1, _rows(self.indices), _rows(pooled))
        return maps.unflatten(1, size).movedim(-1, 1)


def pool_and_rectify(maps: Tensor, *, pool: bool) -> tuple[Tensor, Selection]:
    """ReLU commutes with the maximum, and after pooling it has a quarter of the work."""
    result, indices = F.max_pool2d(maps, 2, return_indices=True) if pool else (maps, None)
    return result.relu_(), Selection(result, indices)


def _rows(maps: Tensor) -> Tensor:
    return maps.movedim(1, -1).flatten(1, 2)
