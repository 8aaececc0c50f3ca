"""Batch norm, pooling and ReLU as one compiled operation, with two orders of derivative.

Maps y are (N, H, W, C). For each channel, with E the mean over all pixels of the batch:

    r = 1/√(variance + ε)    x = r·(y − E y)    P(v) = v − E v − x·E(v·x)

G is the output's gradient, put back on the pixels that pooling and ReLU kept, and 0 elsewhere.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from metamargin.kernels.compiler import call
from metamargin.kernels.running import EPSILON, Running


def norm_block(
    maps: Tensor,
    scale: Tensor,
    shift: Tensor,
    running: Running | None,
    *,
    training: bool,
    pool: bool,
) -> Tensor:
    """Take and return (N, C, H, W) maps. Only training is differentiable."""
    maps = maps.permute(0, 2, 3, 1).contiguous()
    side = 2 if pool else 1
    if not training:
        assert running is not None
        gain = scale * (running.var + EPSILON).rsqrt()
        return _pool(maps, running.mean.contiguous(), gain, shift, side)[0].permute(0, 3, 1, 2)
    mean, var = _statistics(maps.detach())
    if running is not None:
        running.update(mean, var, _pixels(maps))
    return _Norm.apply(maps, scale, shift, mean, (var + EPSILON).rsqrt(), side).permute(0, 3, 1, 2)


class _Norm(torch.autograd.Function):
    """The derivatives allow for `mean` and `r` being the statistics of `maps`."""

    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, r: Tensor, side: int
    ) -> Tensor:
        result, codes = _pool(maps, mean, scale * r, shift, side)
        ctx.save_for_backward(maps, scale, mean, r, codes)
        ctx.side = side
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        gradients = _NormGradient.apply(gradient.contiguous(), *ctx.saved_tensors, ctx.side)
        return *gradients, None, None, None


class _NormGradient(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        gradient: Tensor,
        maps: Tensor,
        scale: Tensor,
        mean: Tensor,
        r: Tensor,
        codes: Tensor,
        side: int,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the gradients of maps, scale and shift: scale·r·P(G), Σ G·x and Σ G."""
        pixels, gain = _pixels(maps), scale * r
        mean_g, mean_gy = _coded_means(gradient, codes, maps, mean, side)
        mean_gx = mean_gy * r
        for_maps = torch.empty_like(maps)
        no_u = maps, torch.zeros_like(gain)
        affine = maps, mean, -gain * r * mean_gx, -gain * mean_g
        call(
            "spread", maps.dtype, gradient, gain, codes, *no_u, *affine, for_maps, *maps.shape, side
        )
        ctx.save_for_backward(gradient, maps, scale, mean, r, codes, mean_g, mean_gx)
        ctx.side = side
        return for_maps, mean_gx * pixels, mean_g * pixels

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, u: Tensor, u_scale: Tensor, u_shift: Tensor
    ) -> tuple[Tensor | None, ...]:
        """Differentiate L = scale·r·Σ u·P(G) + u_scale·Σ G·x + u_shift·Σ G."""
        gradient, maps, scale, mean, r, codes, mean_g, mean_gx = ctx.saved_tensors
        u, gain, zero, side = u.contiguous(), scale * r, torch.zeros_like(r), ctx.side
        mean_u, mean_uy = _dense_means(u, zero, maps, mean)
        mean_ux = mean_uy * r
        _, mean_ug = _coded_means(gradient, codes, u, zero, side)
        overlap = mean_ug - mean_u * mean_g - mean_ux * mean_gx  # E(u·P(G))

        # ∂L/∂G = gain·P(u) + u_scale·x + u_shift = gain·(u − E u) + b·x + u_shift.
        b = u_scale - gain * mean_ux
        for_gradient = torch.empty_like(gradient)
        affine = maps, mean, b * r, u_shift - gain * mean_u
        call("pick", maps.dtype, codes, u, gain, *affine, for_gradient, *maps.shape, side)

        # ∂L/∂x = a·u + b·G, so ∂L/∂y = r·P(a·u + b·G) − r·gain·overlap·x, the last term through r.
        a = -gain * mean_gx
        slope = a * mean_ux + b * mean_gx + gain * overlap
        for_maps = torch.empty_like(maps)
        routed = gradient, r * b, codes
        affine = maps, mean, -r * r * slope, -r * (a * mean_u + b * mean_g)
        call("spread", maps.dtype, *routed, u, r * a, *affine, for_maps, *maps.shape, side)
        return for_gradient, for_maps, r * overlap * _pixels(maps), None, None, None, None


def _pool(
    maps: Tensor, mean: Tensor, gain: Tensor, shift: Tensor, side: int
) -> tuple[Tensor, Tensor]:
    count, height, width, channels = maps.shape
    result = maps.new_empty(count, height // side, width // side, channels)
    codes = torch.empty_like(result, dtype=torch.uint8)
    call("pool", maps.dtype, maps, mean, gain, shift.contiguous(), codes, result, *maps.shape, side)
    return result, codes


def _statistics(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and variance, summed about a rough mean so that they do not cancel."""
    rough = maps[:, maps.shape[1] // 2, maps.shape[2] // 2].mean(0, dtype=torch.float32)
    offset, square = _dense_means(maps, rough, maps, rough)
    return rough + offset, (square - offset * offset).clamp(min=0)


def _dense_means(u: Tensor, u_centre: Tensor, maps: Tensor, centre: Tensor) -> tuple[Tensor, ...]:
    """Return E(u − u_centre) and E((u − u_centre)·(maps − centre))."""
    sums = centre.new_zeros(len(maps), 2, len(centre))
    call("dense_sums", maps.dtype, u, u_centre, maps, centre, sums, *maps.shape)
    return (sums.sum(0) / _pixels(maps)).unbind()


def _coded_means(
    gradient: Tensor, codes: Tensor, maps: Tensor, centre: Tensor, side: int
) -> tuple[Tensor, ...]:
    """Return E G and E(G·(maps − centre))."""
    sums = centre.new_zeros(len(maps), 2, len(centre))
    call("coded_sums", maps.dtype, gradient, codes, maps, centre, sums, *maps.shape, side)
    return (sums.sum(0) / _pixels(maps)).unbind()


def _pixels(maps: Tensor) -> int:
    return maps.numel() // maps.shape[3]
