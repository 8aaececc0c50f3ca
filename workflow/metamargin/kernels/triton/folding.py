"""`first_block.fold` by the batch's statistics, and its two derivatives, as one kernel each.

For a channel with weight w, let s = Σw and r = 1/√(w·s + ε). Its filter is scale·r·w, and its bias
shift − scale·r·w·μ. Given their gradients g and g_bias, let h = g − g_bias·μ and p = h·w. Then

    for_weight = scale·r·(h − r²·p·s)    for_scale = r·p    for_shift = g_bias

A tile is (taps, a group of channels), in float64 as in `fold`. `moments` are each episode's sums
of patch·patchᵀ, (episodes, PITCH, PITCH). Their row for the bias's 1 gives μ and the count.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from metamargin.kernels import first_block
from metamargin.kernels.running import Running
from metamargin.kernels.triton.launching import Pointer, Tile, Tiles, launch
from metamargin.kernels.triton.tiles import EPSILON, GROUP, channels_at, row_of, update_running

BIAS, PITCH = tl.constexpr(first_block.TAPS - 1), tl.constexpr(first_block.PITCH)


def fold(
    weight: Tensor, scale: Tensor, shift: Tensor, running: Running | None, moments: Tensor
) -> Tensor:
    """Return (TAPS, channels) filters, and update the running statistics, if any."""
    return _Fold.apply(
        weight.contiguous(), scale.contiguous(), shift.contiguous(), running, moments
    )


class _Fold(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        weight: Tensor,
        scale: Tensor,
        shift: Tensor,
        running: Running | None,
        moments: Tensor,
    ) -> Tensor:
        ctx.save_for_backward(weight, scale, moments)
        filters = weight.new_empty(first_block.TAPS, len(weight))
        means, variances, momentum = running or (None, None, 0)
        _launch(_fold, weight, scale, moments, shift, filters, means, variances, float(momentum))
        return filters

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *_FoldGradient.apply(gradient.contiguous(), *ctx.saved_tensors), None, None


class _FoldGradient(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, gradient: Tensor, weight: Tensor, scale: Tensor, moments: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.save_for_backward(gradient, weight, scale, moments)
        outputs = tuple(map(torch.empty_like, (weight, scale, scale)))
        _launch(_fold_gradient, weight, scale, moments, gradient, *outputs)
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        gradient, weight, scale, moments = ctx.saved_tensors
        u = [tensor.contiguous() for tensor in incoming]
        outputs = tuple(map(torch.empty_like, (gradient, weight, scale)))
        _launch(_fold_second_gradient, weight, scale, moments, gradient, *u, *outputs)
        return *outputs, None


def _launch(
    kernel: triton.JITFunction, weight: Tensor, scale: Tensor, moments: Tensor, *others: Any
) -> None:
    grid = 1, len(weight) // GROUP.value
    launch(kernel, grid, weight, scale, moments, len(moments), *others)


@triton.jit
def _fold(
    weight: Pointer,
    scales: Pointer,
    moments: Pointer,
    episodes: int,
    shifts: Pointer,
    filters: Pointer,
    means: Pointer,
    variances: Pointer,
    momentum: float,
) -> None:
    w, s, mu, count = _with_covariance(weight, moments, episodes)
    mean, var = _dot(w, mu), _variance(w, s)
    gain = row_of(scales, 0) / tl.sqrt(var + EPSILON)
    _store_filters(filters, gain * w, row_of(shifts, 0) - gain * mean)
    if means is not None:
        update_running(means, variances, momentum, mean, var, count)


@triton.jit
def _fold_gradient(
    weight: Pointer,
    scales: Pointer,
    moments: Pointer,
    episodes: int,
    gradient: Pointer,
    for_weight: Pointer,
    for_scale: Pointer,
    for_shift: Pointer,
) -> None:
    w, s, mu, _count = _with_covariance(weight, moments, episodes)
    r, h = 1 / tl.sqrt(_variance(w, s) + EPSILON), _centred(gradient, mu)
    p = _dot(h, w)
    _store_weight(for_weight, row_of(scales, 0) * r * (h - r * r * p * s))
    tl.store(for_scale + channels_at(0), r * p)
    tl.store(for_shift + channels_at(0), row_of(gradient, BIAS))


@triton.jit
def _fold_second_gradient(
    weight: Pointer,
    scales: Pointer,
    moments: Pointer,
    episodes: int,
    gradient: Pointer,
    u_weight: Pointer,
    u_scales: Pointer,
    u_shifts: Pointer,
    for_gradient: Pointer,
    for_weight: Pointer,
    for_scale: Pointer,
) -> None:
    """Differentiate L = scale·r·(t − r²·p·q) + u_scale·r·p + u_shift·g_bias; t = u·h, q = u·s."""
    w, s, mu, _count = _with_covariance(weight, moments, episodes)
    u, sigma_u, _mu, _count = _with_covariance(u_weight, moments, episodes)
    r, h = 1 / tl.sqrt(_variance(w, s) + EPSILON), _centred(gradient, mu)
    scale, u_scale = row_of(scales, 0), row_of(u_scales, 0)
    p, q, t, r_cubed = _dot(h, w), _dot(u, s), _dot(u, h), r * r * r
    by_p = u_scale * r - scale * r_cubed * q
    by_r = scale * (t - 3 * r * r * p * q) + u_scale * p
    by_h = scale * r * u + by_p * w
    _store_filters(for_gradient, by_h, row_of(u_shifts, 0) - _dot(by_h, mu))
    _store_weight(for_weight, by_p * h - r_cubed * (scale * p * sigma_u + by_r * s))
    tl.store(for_scale + channels_at(0), r * t - r_cubed * p * q)


@triton.jit
def _with_covariance(weight: Pointer, moments: Pointer, episodes: Tile) -> Tiles:
    """Return w, Σw, μ and the number of patches. Rows from the bias's on are zero."""
    tap = _taps()
    own = moments + episode_of(episodes) * (PITCH * PITCH)
    count = tl.load(own + BIAS * PITCH + BIAS)
    mu = tl.load(own + BIAS * PITCH + tap, tap < BIAS, 0) / count
    w = tl.load(weight + _weight_at(tap), tap < BIAS, 0).to(tl.float64)
    product = tl.zeros_like(w)
    for k in range(BIAS):  # tl.dot has no float64 on older cards
        column = tl.load(own + k * PITCH + tap, tap < BIAS, 0)
        product += column * tl.load(weight + _weight_at(k)).to(tl.float64)
    return w, product / count - mu * _dot(w, mu), mu, count


@triton.jit
def episode_of(episodes: Tile) -> Tile:
    """Return the episode that this program's channels belong to."""
    return tl.program_id(1) // (tl.num_programs(1) // episodes)


@triton.jit
def _centred(gradient: Pointer, mu: Tile) -> Tile:
    tap = _taps()
    return tl.load(gradient + channels_at(tap), tap < BIAS, 0) - row_of(gradient, BIAS) * mu


@triton.jit
def _variance(w: Tile, s: Tile) -> Tile:
    var = _dot(w, s)
    return tl.where(var < 0, 0, var)


@triton.jit
def _dot(left: Tile, right: Tile) -> Tile:
    return tl.sum(left * right, 0, keep_dims=True)


@triton.jit
def _taps() -> Tile:
    return tl.arange(0, PITCH)[:, None]


@triton.jit
def _weight_at(tap: Tile) -> Tile:
    """A weight's axes are channel, colour, row and column, and a tap's colour comes last."""
    return channels_at(0) * BIAS + tap % 3 * 9 + tap // 3


@triton.jit
def _store_weight(weight: Pointer, values: Tile) -> None:
    tl.store(weight + _weight_at(_taps()), values, _taps() < BIAS)


@triton.jit
def _store_filters(filters: Pointer, values: Tile, bias: Tile) -> None:
    tap = _taps()
    tl.store(filters + channels_at(tap), tl.where(tap == BIAS, bias, values), tap <= BIAS)
