"""The two derivatives of `norm`: each is a pass that sums, and a pass that writes."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from metamargin.kernels import norm
from metamargin.kernels.primitives import Saved
from metamargin.kernels.triton.launching import Pointer, launch
from metamargin.kernels.triton.tiles import (
    DEAD,
    GROUP,
    WINDOWS,
    channels_at,
    grid_over,
    load_float,
    pixel_of,
    row_of,
    store_sum,
    summing,
    tiles_of,
    windows_of,
)

_gradient_terms = triton.jit(norm.gradient_terms)
_second_gradient_terms = triton.jit(norm.second_gradient_terms)


def gradient(
    pooled: Tensor, maps: Tensor, scale: Tensor, saved: Saved, side: int
) -> tuple[tuple[Tensor, Tensor, Tensor], Saved]:
    """Return the gradients of maps, scale and shift, given that of the output."""
    picked, codes, statistics = saved
    channels, grid = maps.shape[3], summing(grid_over(picked, 1))
    parts = scale.new_empty(grid[0], 2, channels)
    launch(_sum, grid, pooled, codes, picked, statistics, parts, picked.numel() // channels)
    sums, for_maps = parts.sum(0), torch.empty_like(maps)
    for_scale, for_shift = torch.empty_like(scale), torch.empty_like(scale)
    inputs = pooled, codes, maps, statistics, scale, sums
    outputs = for_maps, for_scale, for_shift
    launch(_spread, grid_over(maps, side), *inputs, *outputs, *maps.shape[:3], side)
    return outputs, (codes, statistics, sums)


def second_gradient(
    u: Tensor,
    u_scale: Tensor,
    u_shift: Tensor,
    pooled: Tensor,
    maps: Tensor,
    scale: Tensor,
    saved: Saved,
    side: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of L by the output's gradient, the maps and the scale."""
    codes, statistics, sums = saved
    grid, sizes = grid_over(maps, side), (*maps.shape[:3], side)
    inputs = u, pooled, codes, maps, statistics
    parts = scale.new_empty(summing(grid)[0], 3, maps.shape[3])
    launch(_second_sum, summing(grid), *inputs, parts, *sizes)
    vectors = scale, u_scale, u_shift, sums, parts.sum(0)
    outputs = torch.empty_like(pooled), torch.empty_like(maps), torch.empty_like(scale)
    launch(_second_spread, grid, *inputs, *vectors, *outputs, *sizes)
    return outputs


@triton.jit
def _sum(
    gradient: Pointer,
    codes: Pointer,
    picked: Pointer,
    statistics: Pointer,
    sums: Pointer,
    windows: int,
) -> None:
    """Sum G and G·x, which need only the picked values."""
    mean, r = row_of(statistics, 0), row_of(statistics, 1)
    sum_g, sum_gx = tl.zeros((WINDOWS, GROUP), tl.float32), tl.zeros((WINDOWS, GROUP), tl.float32)
    for start in range(tl.program_id(0) * WINDOWS, windows, tl.num_programs(0) * WINDOWS):
        index = start + tl.arange(0, WINDOWS)[:, None]
        at, live = channels_at(index), index < windows
        g = tl.where(tl.load(codes + at, live, DEAD) == DEAD, 0, load_float(gradient + at, live))
        sum_g += g
        sum_gx += g * r * (load_float(picked + at, live) - mean)
    store_sum(sums, 0, 2, sum_g)
    store_sum(sums, 1, 2, sum_gx)


@triton.jit
def _spread(
    gradient: Pointer,
    codes: Pointer,
    maps: Pointer,
    statistics: Pointer,
    scales: Pointer,
    sums: Pointer,
    for_maps: Pointer,
    for_scale: Pointer,
    for_shift: Pointer,
    count: int,
    height: tl.constexpr,
    width: tl.constexpr,
    side: tl.constexpr,
) -> None:
    mean, r, pixels = row_of(statistics, 0), row_of(statistics, 1), count * height * width
    gain, sum_g, sum_gx = row_of(scales, 0) * r, row_of(sums, 0), row_of(sums, 1)
    slope, level = _gradient_terms(gain, r, sum_g / pixels, sum_gx / pixels)
    if tl.program_id(0) == 0:
        tl.store(for_scale + channels_at(0), sum_gx)
        tl.store(for_shift + channels_at(0), sum_g)
    pooled, whole, windows = windows_of(tl.program_id(0), count, height, width, side)
    g, code = load_float(gradient + pooled, whole), tl.load(codes + pooled, whole, DEAD)
    for k in tl.static_range(side * side):
        at, inside = pixel_of(windows, k)
        dense = slope * (load_float(maps + at, inside) - mean) + level
        tl.store(for_maps + at, dense + tl.where(code == k, gain * g, 0), inside)


@triton.jit
def _second_sum(
    u_maps: Pointer,
    gradient: Pointer,
    codes: Pointer,
    maps: Pointer,
    statistics: Pointer,
    sums: Pointer,
    count: int,
    height: tl.constexpr,
    width: tl.constexpr,
    side: tl.constexpr,
) -> None:
    """Sum u, u·x and u·G."""
    mean, r = row_of(statistics, 0), row_of(statistics, 1)
    sum_u = tl.zeros((WINDOWS, GROUP), tl.float32)
    sum_ux, sum_ug = tl.zeros_like(sum_u), tl.zeros_like(sum_u)
    for tile in range(tl.program_id(0), tiles_of(count, height, width, side), tl.num_programs(0)):
        pooled, whole, windows = windows_of(tile, count, height, width, side)
        g, code = load_float(gradient + pooled, whole), tl.load(codes + pooled, whole, DEAD)
        for k in tl.static_range(side * side):
            at, inside = pixel_of(windows, k)
            u = load_float(u_maps + at, inside)
            sum_u += u
            sum_ux += u * r * (load_float(maps + at, inside) - mean)
            sum_ug += tl.where(code == k, u * g, 0)
    store_sum(sums, 0, 3, sum_u)
    store_sum(sums, 1, 3, sum_ux)
    store_sum(sums, 2, 3, sum_ug)


@triton.jit
def _second_spread(
    u_maps: Pointer,
    gradient: Pointer,
    codes: Pointer,
    maps: Pointer,
    statistics: Pointer,
    scales: Pointer,
    u_scale: Pointer,
    u_shift: Pointer,
    g_sums: Pointer,
    u_sums: Pointer,
    for_gradient: Pointer,
    for_maps: Pointer,
    for_scale: Pointer,
    count: int,
    height: tl.constexpr,
    width: tl.constexpr,
    side: tl.constexpr,
) -> None:
    mean, r, pixels = row_of(statistics, 0), row_of(statistics, 1), count * height * width
    mean_g, mean_gx = row_of(g_sums, 0) / pixels, row_of(g_sums, 1) / pixels
    mean_u, mean_ux = row_of(u_sums, 0) / pixels, row_of(u_sums, 1) / pixels
    means = mean_g, mean_gx, mean_u, mean_ux, row_of(u_sums, 2) / pixels
    picked, spread, per_pixel = _second_gradient_terms(
        row_of(scales, 0) * r, r, row_of(u_scale, 0), row_of(u_shift, 0), means
    )
    picked_u_gain, picked_slope, picked_level = picked
    g_gain, u_gain, slope, level = spread
    if tl.program_id(0) == 0:
        tl.store(for_scale + channels_at(0), per_pixel * pixels)
    pooled, whole, windows = windows_of(tl.program_id(0), count, height, width, side)
    g, code = load_float(gradient + pooled, whole), tl.load(codes + pooled, whole, DEAD)
    kept = tl.zeros_like(g)
    for k in tl.static_range(side * side):
        at, inside = pixel_of(windows, k)
        u, centred = load_float(u_maps + at, inside), load_float(maps + at, inside) - mean
        kept = tl.where(code == k, picked_u_gain * u + picked_slope * centred + picked_level, kept)
        dense = u_gain * u + slope * centred + level
        tl.store(for_maps + at, dense + tl.where(code == k, g_gain * g, 0), inside)
    tl.store(for_gradient + pooled, kept, whole)
