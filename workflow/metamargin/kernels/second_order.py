"""Convolution and batch norm in PyTorch, with second derivatives that cost what first ones do.

PyTorch differentiates a convolution twice by convolving with kernels as large as the maps, and
batch norm by some sixty passes over them. Here both take a few of its ordinary backward kernels.
`norm` has the notation and the derivation.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from metamargin.kernels import pooling
from metamargin.kernels.running import EPSILON


def convolve(maps: Tensor, weight: Tensor, padding: int) -> Tensor:
    """Convolve (N, C, H, W) maps, in groups if they have more channels than `weight` takes."""
    return _Convolve.apply(maps, weight.to(maps.dtype), padding)


def norm_block(maps: Tensor, scale: Tensor, shift: Tensor, *, pool: bool) -> Tensor:
    """Normalise by the batch's statistics, optionally pool, and rectify."""
    return _Norm.apply(maps, scale, shift, pool)


def _conv(maps: Tensor, weight: Tensor, padding: int) -> Tensor:
    maps = maps.contiguous(memory_format=torch.channels_last)
    return F.conv2d(maps, weight, padding=padding, groups=maps.shape[1] // weight.shape[1])


def _conv_gradients(
    gradient: Tensor, maps: Tensor, weight: Tensor, padding: int
) -> tuple[Tensor, Tensor]:
    geometry = [1, 1], [padding] * 2, [1, 1], False, [0, 0], maps.shape[1] // weight.shape[1]
    return torch.ops.aten.convolution_backward(
        gradient, maps, weight, None, *geometry, [True, True, False]
    )[:2]


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, padding: int) -> Tensor:
        ctx.save_for_backward(maps, weight)
        ctx.padding = padding
        return _conv(maps, weight, padding)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *_ConvolveGradient.apply(gradient, *ctx.saved_tensors, ctx.padding), None


class _ConvolveGradient(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, gradient: Tensor, maps: Tensor, weight: Tensor, padding: int
    ) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(gradient, maps, weight)
        ctx.padding = padding
        return _conv_gradients(gradient, maps, weight, padding)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, u_maps: Tensor, u_weight: Tensor) -> tuple[Tensor | None, ...]:
        """Differentiate L = Σ gradient·(conv(u_maps, weight) + conv(maps, u_weight))."""
        gradient, maps, weight = ctx.saved_tensors
        for_gradient = _conv(u_maps, weight, ctx.padding).add_(_conv(maps, u_weight, ctx.padding))
        others = _conv_gradients(gradient, u_maps, u_weight, ctx.padding)
        return for_gradient, *others, None


def _project(
    values: Tensor, maps: Tensor, mean: Tensor, r: Tensor, scale: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return scale·r·P(values), Σ values·x and Σ values."""
    values = values.contiguous(memory_format=torch.channels_last)
    return torch.ops.aten.native_batch_norm_backward(
        values, maps, scale, None, None, mean, r, True, EPSILON, [True] * 3
    )


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, scale: Tensor, shift: Tensor, pool: bool) -> Tensor:
        normal, mean, r = torch.native_batch_norm(maps, scale, shift, None, None, True, 0, EPSILON)
        result, selection = pooling.pool_and_rectify(normal, pool=pool)
        ctx.save_for_backward(maps, scale, mean, r, *selection)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        maps, scale, mean, r, *kept = ctx.saved_tensors
        selection = pooling.Selection(*kept)
        if torch.is_grad_enabled():
            return *_NormGradient.apply(gradient, maps, scale, mean, r, selection), None
        spread = selection.scatter(selection.mask(gradient), maps.shape[2:])
        return *_project(spread, maps, mean, r, scale), None


class _NormGradient(torch.autograd.Function):
    """It never divides by the scale, which may be zero."""

    @staticmethod
    def forward(
        ctx: Any,
        gradient: Tensor,
        maps: Tensor,
        scale: Tensor,
        mean: Tensor,
        r: Tensor,
        selection: pooling.Selection,
    ) -> tuple[Tensor, Tensor, Tensor]:
        kept, ones = selection.mask(gradient), torch.ones_like(scale)
        spread = selection.scatter(kept, maps.shape[2:])
        projected, sum_gx, sum_g = _project(spread, maps, mean, r, ones)
        ctx.save_for_backward(kept, projected, sum_gx, ones, maps, scale, mean, r, *selection)
        return projected * _by_channel(scale, maps), sum_gx, sum_g

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, u: Tensor, u_scale: Tensor, u_shift: Tensor
    ) -> tuple[Tensor | None, ...]:
        """Differentiate L = scale·r·Σ u·P(G) + u_scale·Σ G·x + u_shift·Σ G."""
        kept, projected_g, sum_gx, ones, maps, scale, mean, r, *chosen = ctx.saved_tensors
        selection, pixels = pooling.Selection(*chosen), maps.numel() // maps.shape[1]
        projected_u, sum_ux, _ = _project(u, maps, mean, r, ones)
        pooled_u = selection.gather(projected_u)
        for_scale = (pooled_u * kept).sum((0, 2, 3), dtype=scale.dtype)
        variance = r.pow(-2) - EPSILON

        def affine(values: Tensor, slope: Tensor, intercept: Tensor | None) -> Tensor:
            """slope·x + intercept."""
            statistics = mean, variance, False, 0, EPSILON
            return torch.native_batch_norm(values, slope, intercept, *statistics)[0]

        # ∂L/∂G = scale·r·P(u) + u_scale·x + u_shift.
        for_gradient = affine(selection.gather(maps), u_scale, u_shift)
        for_gradient.addcmul_(pooled_u, _by_channel(scale, maps))
        # ∂L/∂x = a·u + b·G, so ∂L/∂y = r·P(a·u + b·G) + c·x, the last term through r.
        factor = scale * r / -pixels
        a, b, c = factor * sum_gx, u_scale.addcmul(factor, sum_ux), factor * for_scale
        for_maps = affine(maps, c, None).addcmul_(projected_u, _by_channel(a, maps))
        for_maps.addcmul_(projected_g, _by_channel(b, maps))
        return selection.mask(for_gradient), for_maps, for_scale, None, None, None


def _by_channel(vector: Tensor, maps: Tensor) -> Tensor:
    return vector.to(maps.dtype).view(-1, 1, 1)
