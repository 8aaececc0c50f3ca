"""Batch norm, pooling and ReLU, with one read of the full-size maps.

Given the sign of the scale, the maximum commutes with the normalisation. So the pass that sums
the statistics also picks each window's value, and only the picked values are normalised.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from metamargin.kernels.primitives import Saved
from metamargin.kernels.running import Running
from metamargin.kernels.triton.launching import Pointer, launch
from metamargin.kernels.triton.tiles import (
    DEAD,
    EPSILON,
    GROUP,
    WINDOWS,
    beats,
    channels_at,
    grid_over,
    load_float,
    pixel_of,
    row_of,
    store_sum,
    summing,
    tiles_of,
    update_running,
    windows_of,
)


def pool(maps: Tensor, centre: Tensor, gain: Tensor, shift: Tensor, side: int) -> Tensor:
    """Return gain·(maps − centre) + shift, pooled and rectified."""
    result = _empty_pooled(maps, side)
    launch(_pool, grid_over(maps, side), maps, centre, gain, shift, result, *maps.shape[:3], side)
    return result


def norm(
    maps: Tensor, scale: Tensor, shift: Tensor, running: Running | None, side: int
) -> tuple[Tensor, Saved]:
    """Return the block's output, and the picked values, their codes, and the rows E y and r."""
    channels, grid = maps.shape[3], summing(grid_over(maps, side))
    picked, result = _empty_pooled(maps, side), _empty_pooled(maps, side)
    codes = torch.empty_like(picked, dtype=torch.uint8)
    sums, centre = scale.new_empty(grid[0], 2, channels), torch.empty_like(scale)
    launch(_pick_and_sum, grid, maps, scale, picked, codes, centre, sums, *maps.shape[:3], side)

    statistics = scale.new_empty(2, channels)
    inputs, outputs = (picked, scale, shift, centre, sums.sum(0)), (codes, result, statistics)
    means, variances, momentum = running or (None, None, 0)
    tracked = means, variances, float(momentum)
    sizes = picked.numel() // channels, float(maps.numel() // channels)
    launch(_normalise, grid_over(picked, 1), *inputs, *outputs, *tracked, *sizes)
    return result, (picked, codes, statistics)


def _empty_pooled(maps: Tensor, side: int) -> Tensor:
    count, height, width, channels = maps.shape
    return maps.new_empty(count, height // side, width // side, channels)


@triton.jit
def _pool(
    maps: Pointer,
    centres: Pointer,
    gains: Pointer,
    shifts: Pointer,
    result: Pointer,
    count: int,
    height: tl.constexpr,
    width: tl.constexpr,
    side: tl.constexpr,
) -> None:
    centre, gain, shift = row_of(centres, 0), row_of(gains, 0), row_of(shifts, 0)
    pooled, whole, windows = windows_of(tl.program_id(0), count, height, width, side)
    best = tl.zeros((WINDOWS, GROUP), tl.float32)
    for k in tl.static_range(side * side):
        at, inside = pixel_of(windows, k)
        value = gain * (load_float(maps + at, inside) - centre) + shift
        best = tl.where(beats(value, best), value, best)
    tl.store(result + pooled, best, whole)


@triton.jit
def _pick_and_sum(
    maps: Pointer,
    scales: Pointer,
    picked: Pointer,
    codes: Pointer,
    centres: Pointer,
    sums: Pointer,
    count: int,
    height: tl.constexpr,
    width: tl.constexpr,
    side: tl.constexpr,
) -> None:
    """The sums are of y − centre and its square. One pixel is the centre, so they do not cancel."""
    scale = row_of(scales, 0)
    sign = tl.where(scale > 0, 1.0, tl.where(scale < 0, -1.0, 0.0))
    centre = row_of(maps, height // 2 * width + width // 2).to(tl.float32)
    if tl.program_id(0) == 0:
        tl.store(centres + channels_at(0), centre)
    total, squares = tl.zeros((WINDOWS, GROUP), tl.float32), tl.zeros((WINDOWS, GROUP), tl.float32)
    for tile in range(tl.program_id(0), tiles_of(count, height, width, side), tl.num_programs(0)):
        pooled, whole, windows = windows_of(tile, count, height, width, side)
        best, code = tl.zeros_like(total), tl.zeros((WINDOWS, GROUP), tl.int32)
        for k in tl.static_range(side * side):
            at, inside = pixel_of(windows, k)
            value = load_float(maps + at, inside)
            offset = tl.where(inside, value - centre, 0)
            total, squares = total + offset, squares + offset * offset
            wins = beats(sign * value, sign * best) | (k == 0)
            best, code = tl.where(wins, value, best), tl.where(wins, k, code)
        tl.store(picked + pooled, best, whole)
        tl.store(codes + pooled, code, whole)
    store_sum(sums, 0, 2, total)
    store_sum(sums, 1, 2, squares)


@triton.jit
def _normalise(
    picked: Pointer,
    scales: Pointer,
    shifts: Pointer,
    centres: Pointer,
    sums: Pointer,
    codes: Pointer,
    result: Pointer,
    statistics: Pointer,
    means: Pointer,
    variances: Pointer,
    momentum: float,
    windows: int,
    pixels: float,
) -> None:
    offset = row_of(sums, 0) / pixels
    mean, var = row_of(centres, 0) + offset, row_of(sums, 1) / pixels - offset * offset
    var = tl.where(var < 0, 0, var)
    r = 1 / tl.sqrt_rn(var + EPSILON)
    if tl.program_id(0) == 0:
        tl.store(statistics + channels_at(0), mean)
        tl.store(statistics + channels_at(1), r)
        if means is not None:
            update_running(means, variances, momentum, mean, var, pixels)
    index = tl.program_id(0) * WINDOWS + tl.arange(0, WINDOWS)[:, None]
    at, live = channels_at(index), index < windows
    value = row_of(scales, 0) * r * (load_float(picked + at, live) - mean) + row_of(shifts, 0)
    tl.store(result + at, tl.where(value <= 0, 0, value), live)
    tl.store(codes + at, tl.where(value <= 0, DEAD, tl.load(codes + at, live)), live)
