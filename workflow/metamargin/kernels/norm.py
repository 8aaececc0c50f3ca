"""Batch norm, pooling and ReLU as one fused operation, with two orders of derivative.

Maps y are (N, H, W, C). For each channel, with E the mean over all pixels of the batch:

    r = 1/√(variance + ε)    x = r·(y − E y)    P(v) = v − E v − x·E(v·x)    gain = scale·r

G is the output's gradient, put back on the pixels that pooling and ReLU kept, and 0 elsewhere.
A route sums over the maps, and writes linear combinations of them. The coefficients are derived
here, in plain arithmetic that the C route runs in PyTorch and Triton compiles into its kernels.
Their arguments' types are in quotes, since Triton would look the names up.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from metamargin.kernels.primitives import Primitives, Saved
from metamargin.kernels.running import EPSILON, Running


def norm_block(
    primitives: Primitives,
    maps: Tensor,
    scale: Tensor,
    shift: Tensor,
    running: Running | None,
    *,
    training: bool,
    pool: bool,
) -> Tensor:
    """Take and return (N, C, H, W) maps. Only training is differentiable."""
    maps, scale, shift = (
        maps.permute(0, 2, 3, 1).contiguous(),
        scale.contiguous(),
        shift.contiguous(),
    )
    side = 2 if pool else 1
    if training:
        return _Norm.apply(maps, scale, shift, running, side, primitives).permute(0, 3, 1, 2)
    assert running is not None
    gain = scale * (running.var + EPSILON).rsqrt()
    return primitives.pool(maps, running.mean, gain, shift, side).permute(0, 3, 1, 2)


def gradient_terms(
    gain: "Tensor", r: "Tensor", mean_g: "Tensor", mean_gx: "Tensor"
) -> tuple[Tensor, ...]:
    """Return the coefficients of y − E y and of 1 in the maps' gradient, gain·P(G).

    The gradients of scale and shift are Σ G·x and Σ G.
    """
    return -gain * r * mean_gx, -gain * mean_g


def second_gradient_terms(
    gain: "Tensor",
    r: "Tensor",
    u_scale: "Tensor",
    u_shift: "Tensor",
    means: "tuple[Tensor, ...]",
) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...], Tensor]:
    """Differentiate L = gain·Σ u·P(G) + u_scale·Σ G·x + u_shift·Σ G.

    Returns:
        The coefficients of u, y − E y and 1 in ∂L/∂G; those of G, u, y − E y and 1 in ∂L/∂y; and
        ∂L/∂scale for each pixel.
    """
    mean_g, mean_gx, mean_u, mean_ux, mean_ug = means
    overlap = mean_ug - mean_u * mean_g - mean_ux * mean_gx  # E(u·P(G))
    # ∂L/∂G = gain·P(u) + u_scale·x + u_shift = gain·(u − E u) + b·x + u_shift.
    b = u_scale - gain * mean_ux
    for_gradient = gain, b * r, u_shift - gain * mean_u
    # ∂L/∂x = a·u + b·G, so ∂L/∂y = r·P(a·u + b·G) − r·gain·overlap·x, the last term through r.
    a = -gain * mean_gx
    slope = a * mean_ux + b * mean_gx + gain * overlap
    for_maps = r * b, r * a, -r * r * slope, -r * (a * mean_u + b * mean_g)
    return for_gradient, for_maps, r * overlap


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        maps: Tensor,
        scale: Tensor,
        shift: Tensor,
        running: Running | None,
        side: int,
        primitives: Primitives,
    ) -> Tensor:
        result, saved = primitives.norm(maps, scale, shift, running, side)
        ctx.save_for_backward(maps, scale, *saved)
        ctx.side, ctx.primitives = side, primitives
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        maps, scale, *saved = ctx.saved_tensors
        arguments = gradient.contiguous(), maps, scale, saved, ctx.side, ctx.primitives
        return *_NormGradient.apply(*arguments), None, None, None


class _NormGradient(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        gradient: Tensor,
        maps: Tensor,
        scale: Tensor,
        saved: Saved,
        side: int,
        primitives: Primitives,
    ) -> tuple[Tensor, Tensor, Tensor]:
        gradients, saved = primitives.norm_gradient(gradient, maps, scale, saved, side)
        ctx.save_for_backward(gradient, maps, scale, *saved)
        ctx.side, ctx.primitives = side, primitives
        return gradients

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        gradient, maps, scale, *saved = ctx.saved_tensors
        u, u_scale, u_shift = (tensor.contiguous() for tensor in incoming)
        arguments = u, u_scale, u_shift, gradient, maps, scale, saved, ctx.side
        return *ctx.primitives.norm_second_gradient(*arguments), None, None, None
