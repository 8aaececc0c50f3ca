"""The PyTorch route's first block: one product with a matrix of the images' patches.

The full-size maps are written once and read once, by the pooling.
"""

from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from metamargin.kernels import pooling, tf32
from metamargin.kernels.first_block import TAPS, Patches, Statistics, fold
from metamargin.kernels.running import Running

#: Sums over all patches are taken in chunks of about this many, so that a GPU's cores share them.
CHUNK = 1024


class PatchMatrix(Patches):
    """Patches written out in full. Its filters are (episodes, TAPS, channels)."""

    def __init__(self, images: Tensor, padding: int) -> None:
        """`images` are (episodes, n, 3, height, width)."""
        padded = F.pad(images.detach().movedim(2, -1), (0, 0, *[padding] * 4))
        windows = padded.unfold(2, 3, 1).unfold(3, 3, 1).movedim(4, -1)
        self.episodes, _, self.height, self.width = windows.shape[:4]
        matrix = images.new_empty(*windows.shape[:4], TAPS)
        matrix[..., :-1].view(windows.shape).copy_(windows)
        matrix[..., -1].fill_(1)
        divisors = (rows for rows in range(1, self.height + 1) if self.height % rows == 0)
        self.chunk = self.width * min(divisors, key=lambda rows: abs(rows * self.width - CHUNK))
        #: (episodes, patches, TAPS).
        self.like = self.matrix = matrix.view(self.episodes, -1, TAPS)

    def fold(
        self, weight: Tensor, scale: Tensor, shift: Tensor, running: Running | None, training: bool
    ) -> Tensor:
        filters = weight.unflatten(0, (self.episodes, -1)).permute(0, 3, 4, 2, 1).flatten(1, 3)
        scale, shift = (vector.view(self.episodes, 1, -1) for vector in (scale, shift))
        statistics = self._statistics if training else None
        return fold(filters, scale, shift, running, statistics).to(weight.dtype)

    def filter(
        self, filters: Tensor, selection: tuple[Any, ...], dtype: torch.dtype, rectify: bool
    ) -> tuple[Tensor, tuple[Any, ...]]:
        assert rectify
        with tf32.as_cudnn(), _no_autocast(filters):
            maps = self.matrix.to(dtype) @ filters.to(dtype)
        maps = maps.view(-1, self.height, self.width, filters.shape[2]).movedim(-1, 1)
        if selection:
            kept = pooling.Selection(*selection)
            pooled = kept.mask(kept.gather(maps))
        else:
            pooled, kept = pooling.pool_and_rectify(maps, pool=True)
        by_episode = pooled.movedim(1, -1).unflatten(0, (self.episodes, -1))
        return by_episode.movedim(0, 3).flatten(3), kept

    def filter_gradient(self, gradient: Tensor, selection: tuple[Any, ...]) -> Tensor:
        kept = pooling.Selection(*selection)
        by_episode = gradient.unflatten(3, (self.episodes, -1)).movedim(3, 0)
        pooled = kept.mask(by_episode.flatten(0, 1).movedim(-1, 1))
        maps = kept.scatter(pooled, (self.height, self.width))
        return self._transposed_times(maps.movedim(1, -1))

    @cached_property
    def _statistics(self) -> Statistics:
        count = self.matrix.shape[1]
        moments = self._transposed_times(self.matrix).double()[..., :-1] / count
        mean = moments[:, -1:]
        return mean, moments[:, :-1] - mean.mT * mean, count

    def _transposed_times(self, values: Tensor) -> Tensor:
        """Return each episode's matrixᵀ·values, for contiguous values with their channels last."""
        chunks = self.matrix.to(values.dtype).view(-1, self.chunk, TAPS)
        with tf32.as_cudnn(), _no_autocast(values):
            sums = chunks.mT @ values.view(-1, self.chunk, values.shape[-1])
        return sums.unflatten(0, (self.episodes, -1)).sum(1, dtype=self.matrix.dtype)


def _no_autocast(like: Tensor) -> torch.autocast:
    return torch.autocast("cpu" if like.is_meta else like.device.type, enabled=False)
