"""The block that reads RGB images. No derivative needs its full-size maps.

A filter w's output has mean w·μ and variance wᵀΣw, where μ and Σ are the mean and covariance of
the images' 3×3×3 patches. Batch norm therefore folds into the filters and a bias, in a few small
operations. Once it is known which value each pooling window keeps (the selection), the block is
linear in those filters: `_Filter` and `_FilterGradient` are adjoints.
"""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from metamargin.kernels.running import EPSILON, Running

TAPS = 28  # A patch's 27 values, by row, column and colour, and a 1 for the bias.
PITCH = 32  # TAPS rounded up to whole vectors.

#: The patches' mean, as a row, their covariance and their number.
Statistics = tuple[Tensor, Tensor, int]


class Patches(ABC):
    """The 3×3×3 patches of some episodes' images, as a route holds them. They get no gradient.

    Each episode has statistics and channels of its own. Pooled maps are (n, h, w, channels), with
    one episode's channels after another's.
    """

    #: A tensor with the images' device and type.
    like: Tensor

    @abstractmethod
    def fold(
        self, weight: Tensor, scale: Tensor, shift: Tensor, running: Running | None, training: bool
    ) -> Tensor:
        """Return filters with batch norm folded in, twice differentiably."""

    @abstractmethod
    def filter(
        self, filters: Tensor, selection: tuple[Any, ...], dtype: torch.dtype, rectify: bool
    ) -> tuple[Tensor, tuple[Any, ...]]:
        """Return the selected values and the selection. If it is empty, pooling makes it."""

    @abstractmethod
    def filter_gradient(self, gradient: Tensor, selection: tuple[Any, ...]) -> Tensor:
        """Apply the adjoint of `filter`."""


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
    """Return the pooled maps (n, channels, h, w) as `dtype`."""
    filters = patches.fold(weight, scale, shift, running, training)
    return _Filter.apply(filters, patches, (), dtype, True).permute(0, 3, 1, 2)


def pooled_first_convolution(patches: Patches, weight: Tensor, dtype: torch.dtype) -> Tensor:
    """Do the same with no normalisation and no ReLU, on a fused route."""
    filters = torch.vstack([by_tap(weight), weight.new_zeros(len(weight))])
    return _Filter.apply(filters, patches, (), dtype, False).permute(0, 3, 1, 2)


def by_tap(weight: Tensor) -> Tensor:
    """Return a (channels, 3, 3, 3) weight as (27, channels) filters."""
    return weight.permute(2, 3, 1, 0).flatten(0, 2)


def fold(
    filters: Tensor,
    scale: Tensor,
    shift: Tensor,
    running: Running | None,
    statistics: Statistics | None,
) -> Tensor:
    """Fold batch norm into (..., 27, channels) filters, giving (..., TAPS, channels).

    `scale` and `shift` are rows. Without `statistics`, the running ones hold.
    """
    # In float64, wᵀΣw survives cancellation, and autocast leaves it and its derivatives alone.
    filters = filters.double()
    if statistics:
        patch_mean, covariance, count = statistics
        mean = patch_mean @ filters
        var = (filters * (covariance @ filters)).sum(-2, keepdim=True).clamp(min=0)
        if running is not None:
            running.update(mean.flatten(), var.flatten(), count)
    else:
        assert running is not None
        mean, var = running.mean.double(), running.var.double()
    gain = scale * (var + EPSILON).rsqrt()
    return torch.cat([filters * gain, shift - mean * gain], dim=-2)


class _Filter(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        filters: Tensor,
        patches: Patches,
        selection: tuple[Any, ...],
        dtype: torch.dtype,
        rectify: bool,
    ) -> Tensor:
        result, selection = patches.filter(filters, selection, dtype, rectify)
        ctx.save_for_backward(*selection)
        ctx.patches = patches
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _FilterGradient.apply(gradient, ctx.patches, ctx.saved_tensors), *[None] * 4


class _FilterGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradient: Tensor, patches: Patches, selection: tuple[Any, ...]) -> Tensor:
        ctx.save_for_backward(*selection)
        ctx.patches, ctx.dtype = patches, gradient.dtype
        return patches.filter_gradient(gradient, selection)

    @staticmethod
    def backward(ctx: Any, filters: Tensor) -> tuple[Tensor | None, ...]:
        return _Filter.apply(filters, ctx.patches, ctx.saved_tensors, ctx.dtype, True), None, None
