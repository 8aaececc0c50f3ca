"""The block that reads RGB images, compiled so that its full-size maps never exist.

A filter w's output has mean w·μ and variance wᵀΣw, where μ and Σ are the mean and covariance of
the images' 3×3×3 patches. Batch norm therefore folds into the filters and a bias, in a few small
operations that autograd differentiates. Once it is known which value each pooling window keeps
(its code), the block is linear in those filters: `_Filter` and `_FilterGradient` are adjoints.
"""

from typing import Any

import torch
from torch import Tensor

from metamargin.kernels.compiler import call
from metamargin.kernels.running import EPSILON, Running

TAPS = 28  # A patch's 27 values, and a 1 for the bias.
PITCH = 32  # TAPS rounded up to whole vectors.


def first_block(
    images: Tensor,
    weight: Tensor,
    scale: Tensor,
    shift: Tensor,
    running: Running | None,
    *,
    training: bool,
    padding: int,
    dtype: torch.dtype,
) -> Tensor:
    """Return the pooled maps as `dtype`. No gradient reaches the images."""
    images = images.permute(0, 2, 3, 1).float().contiguous()
    filters = weight.permute(2, 3, 1, 0).flatten(0, 2)
    statistics = _patch_statistics(images, padding) if training else None
    folded = fold(filters, scale[None], shift[None], running, statistics).float()
    return _Filter.apply(folded, images, None, padding, dtype, True).permute(0, 3, 1, 2)


def fold(
    filters: Tensor,
    scale: Tensor,
    shift: Tensor,
    running: Running | None,
    statistics: tuple[Tensor, Tensor, int] | None,
) -> Tensor:
    """Fold batch norm into (..., 27, channels) filters, giving (..., TAPS, channels).

    `scale` and `shift` are rows. `statistics` are the patches' mean, as a row, their covariance and
    their number; without them the running statistics hold.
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


def pooled_first_convolution(
    images: Tensor, weight: Tensor, padding: int, dtype: torch.dtype
) -> Tensor:
    """The same kernel with no normalisation and no ReLU."""
    images = images.permute(0, 2, 3, 1).float().contiguous()
    filters = torch.vstack(
        [weight.permute(2, 3, 1, 0).flatten(0, 2), weight.new_zeros(len(weight))]
    )
    return _Filter.apply(filters, images, None, padding, dtype, False).permute(0, 3, 1, 2)


def _patch_statistics(images: Tensor, padding: int) -> tuple[Tensor, Tensor, int]:
    """Return the patches' mean, covariance and number."""
    count, height, width, _ = images.shape
    products = images.new_zeros(count, TAPS, PITCH)
    call("patch_products", images.dtype, images, products, count, height, width, padding)
    patches = count * (height + 2 * padding - 2) * (width + 2 * padding - 2)
    moments = products.sum(0, dtype=torch.float64)[:, : TAPS - 1] / patches
    mean = moments[-1]
    return mean[None], moments[:-1] - mean.outer(mean), patches


class _Filter(torch.autograd.Function):
    """Filter the images and keep the coded values; without codes, pool, and ReLU if `rectify`."""

    @staticmethod
    def forward(
        ctx: Any,
        filters: Tensor,
        images: Tensor,
        codes: Tensor | None,
        padding: int,
        dtype: torch.dtype,
        rectify: bool,
    ) -> Tensor:
        count, height, width, _ = images.shape
        channels, choose = filters.shape[1], codes is None
        shape = count, height // 2 + padding - 1, width // 2 + padding - 1, channels
        if codes is None:
            codes = images.new_empty(shape, dtype=torch.uint8)
        result = images.new_empty(shape, dtype=dtype)
        tensors = images, filters.contiguous(), codes, result
        sizes = channels, count, height, width, padding
        call("filter_and_pool", dtype, *tensors, choose, rectify, *sizes)
        ctx.save_for_backward(images, codes)
        ctx.padding = padding
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        images, codes = ctx.saved_tensors
        return _FilterGradient.apply(gradient, images, codes, ctx.padding), *[None] * 5


class _FilterGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradient: Tensor, images: Tensor, codes: Tensor, padding: int) -> Tensor:
        count, height, width, _ = images.shape
        channels = gradient.shape[3]
        result = images.new_zeros(count, channels, PITCH)
        tensors = images, gradient.contiguous(), codes, result
        call("filter_gradient", gradient.dtype, *tensors, channels, count, height, width, padding)
        ctx.save_for_backward(images, codes)
        ctx.padding, ctx.dtype = padding, gradient.dtype
        return result.sum(0).T[:TAPS].contiguous()

    @staticmethod
    def backward(ctx: Any, filters: Tensor) -> tuple[Tensor | None, ...]:
        images, codes = ctx.saved_tensors
        return _Filter.apply(filters, images, codes, ctx.padding, ctx.dtype, True), None, None, None
