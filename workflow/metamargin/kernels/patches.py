"""The block that reads RGB images, in PyTorch, as one product with a matrix of their patches.

As in `first_block`, batch norm folds into the filters. So the full-size maps are written once and
read once, by the pooling, and no derivative needs their values.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from metamargin.kernels import pooling, tf32
from metamargin.kernels.first_block import TAPS, fold
from metamargin.kernels.running import Running

#: Sums over all patches are taken in chunks of about this many, so that a GPU's cores share them.
CHUNK = 1024


class Patches:
    """The 3×3×3 patches of several episodes' images, each episode with statistics of its own."""

    def __init__(self, images: Tensor, padding: int) -> None:
        """`images` are (episodes, n, 3, height, width). No gradient reaches them."""
        padded = F.pad(images.detach().movedim(2, -1), (0, 0, *[padding] * 4))
        windows = padded.unfold(2, 3, 1).unfold(3, 3, 1).movedim(4, -1)
        self.episodes, _, self.height, self.width = windows.shape[:4]
        matrix = images.new_empty(*windows.shape[:4], TAPS)
        matrix[..., :-1].view(windows.shape).copy_(windows)
        matrix[..., -1].fill_(1)
        divisors = (rows for rows in range(1, self.height + 1) if self.height % rows == 0)
        self.chunk = self.width * min(divisors, key=lambda rows: abs(rows * self.width - CHUNK))
        #: (episodes, patches, TAPS).
        self.matrix = matrix.view(self.episodes, -1, TAPS)
        self._statistics: tuple[Tensor, Tensor, int] | None = None

    def statistics(self) -> tuple[Tensor, Tensor, int]:
        """Return the patches' mean and covariance in each episode, and their number."""
        if self._statistics is None:
            count = self.matrix.shape[1]
            moments = self.transposed_times(self.matrix).double()[..., :-1] / count
            mean = moments[:, -1:]
            self._statistics = mean, moments[:, :-1] - mean.mT * mean, count
        return self._statistics

    def times(self, filters: Tensor) -> Tensor:
        """Apply (episodes, TAPS, channels) filters, giving (episodes · n, channels, h, w) maps."""
        with tf32.as_cudnn(), _no_autocast(filters):
            maps = self.matrix.to(filters.dtype) @ filters
        return maps.view(-1, self.height, self.width, filters.shape[2]).movedim(-1, 1)

    def transposed_times(self, values: Tensor) -> Tensor:
        """The adjoint of `times`, for `values` that are contiguous with their channels last."""
        chunks = self.matrix.to(values.dtype).view(-1, self.chunk, TAPS)
        with tf32.as_cudnn(), _no_autocast(values):
            sums = chunks.mT @ values.view(-1, self.chunk, values.shape[-1])
        return sums.unflatten(0, (self.episodes, -1)).sum(1, dtype=self.matrix.dtype)


def first_block(
    patches: Patches,
    weight: Tensor,
    scale: Tensor,
    shift: Tensor,
    running: Running | None,
    *,
    training: bool,
    dtype: torch.dtype,
) -> Tensor:
    """Return pooled maps (n, episodes · channels, h, w), from each episode's own parameters."""
    episodes = patches.episodes
    filters = weight.unflatten(0, (episodes, -1)).permute(0, 3, 4, 2, 1).flatten(1, 3)
    scale, shift = (vector.view(episodes, 1, -1) for vector in (scale, shift))
    statistics = patches.statistics() if training else None
    folded = fold(filters, scale, shift, running, statistics).to(weight.dtype)
    pooled = _Filter.apply(folded, patches, None, dtype).movedim(1, -1)
    return pooled.unflatten(0, (episodes, -1)).movedim(0, 3).flatten(3).movedim(-1, 1)


def _no_autocast(like: Tensor) -> torch.autocast:
    return torch.autocast("cpu" if like.is_meta else like.device.type, enabled=False)


class _Filter(torch.autograd.Function):
    """Filter, pool and rectify; or, given an earlier `selection`, keep the same positions."""

    @staticmethod
    def forward(
        ctx: Any,
        filters: Tensor,
        patches: Patches,
        selection: pooling.Selection | None,
        dtype: torch.dtype,
    ) -> Tensor:
        maps = patches.times(filters.to(dtype))
        if selection is None:
            result, selection = pooling.pool_and_rectify(maps, pool=True)
        else:
            result = selection.mask(selection.gather(maps))
        ctx.patches = patches
        ctx.save_for_backward(*selection)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        selection = pooling.Selection(*ctx.saved_tensors)
        return _FilterGradient.apply(gradient, ctx.patches, selection), None, None, None


class _FilterGradient(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, gradient: Tensor, patches: Patches, selection: pooling.Selection
    ) -> Tensor:
        ctx.patches, ctx.dtype = patches, gradient.dtype
        ctx.save_for_backward(*selection)
        maps = selection.scatter(selection.mask(gradient), (patches.height, patches.width))
        return patches.transposed_times(maps.movedim(1, -1))

    @staticmethod
    def backward(ctx: Any, filters: Tensor) -> tuple[Tensor | None, ...]:
        selection = pooling.Selection(*ctx.saved_tensors)
        return _Filter.apply(filters, ctx.patches, selection, ctx.dtype), None, None
