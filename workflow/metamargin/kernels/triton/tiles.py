"""What the kernels over maps share. A tile is (pooling windows, a group of channels).

The grid's second axis runs over the groups. Windows are numbered in 32 bits and offsets have 64.
"""

import triton
import triton.language as tl
from torch import Tensor

from metamargin.kernels import primitives, running
from metamargin.kernels.triton.launching import Pointer, Tile, Tiles

# A kernel can read only those globals that are constexpr.
GROUP, DEAD = tl.constexpr(primitives.GROUP), tl.constexpr(primitives.DEAD)
EPSILON = tl.constexpr(running.EPSILON)
WINDOWS = tl.constexpr(32)
#: The programs that share a sum: four for each of an H100's multiprocessors.
SUMMING_PROGRAMS = 528


def grid_over(maps: Tensor, side: int) -> tuple[int, int]:
    """Return a grid with a program for each tile, the partial windows at odd edges included."""
    count, height, width, channels = maps.shape
    windows = count * triton.cdiv(height, side) * triton.cdiv(width, side)
    return triton.cdiv(windows, WINDOWS.value), channels // GROUP.value


def summing(grid: tuple[int, int]) -> tuple[int, int]:
    """Return a smaller grid, each of whose programs leaves the partial sums of several tiles."""
    tiles, groups = grid
    return min(tiles, triton.cdiv(SUMMING_PROGRAMS, groups)), groups


@triton.jit
def channels_at(index: Tile) -> Tile:
    """Return the offsets of this program's channels in row `index` of a (rows, channels) array."""
    row = tl.cast(index, tl.int64) * (tl.num_programs(1) * GROUP)
    return row + tl.program_id(1) * GROUP + tl.arange(0, GROUP)[None, :]


@triton.jit
def row_of(array: Pointer, index: Tile) -> Tile:
    """Load this program's channels from one row of an array."""
    return tl.load(array + channels_at(index))


@triton.jit
def load_float(address: Pointer, mask: Tile) -> Tile:
    """Load maps as float32, with zeros outside the mask."""
    return tl.load(address, mask, 0).to(tl.float32)


@triton.jit
def store_sum(sums: Pointer, index: Tile, rows: Tile, values: Tile) -> None:
    """Store a tile's sum as one row of this program's part of (programs, rows, channels) sums."""
    at = channels_at(tl.program_id(0) * rows + index)
    tl.store(sums + at, tl.sum(values, 0, keep_dims=True))


@triton.jit
def tiles_of(count: Tile, height: Tile, width: Tile, side: Tile) -> Tile:
    """Return the number of tiles in each group, as `grid_over` does."""
    return tl.cdiv(count * tl.cdiv(height, side) * tl.cdiv(width, side), WINDOWS)


@triton.jit
def windows_of(tile: Tile, count: Tile, height: Tile, width: Tile, side: Tile) -> Tiles:
    """Return a tile's pooled offsets, which windows are whole, and the windows for `pixel_of`."""
    index = tile * WINDOWS + tl.arange(0, WINDOWS)[:, None]
    rows, columns = tl.cdiv(height, side), tl.cdiv(width, side)
    image, y, x = index // (rows * columns), index // columns % rows, index % columns
    pooled = channels_at((image * (height // side) + y) * (width // side) + x)
    whole = (image < count) & (y < height // side) & (x < width // side)
    rows_left, columns_left = tl.where(image < count, height - y * side, 0), width - x * side
    first = (image * height + y * side) * width + x * side
    return pooled, whole, (first, width, rows_left, columns_left)


@triton.jit
def pixel_of(windows: Tiles, code: Tile) -> Tiles:
    """Return the offsets of one pixel of each window, and whether it lies inside the maps."""
    first, width, rows_left, columns_left = windows
    down, across = code // 2, code % 2
    return channels_at(first + down * width + across), (down < rows_left) & (across < columns_left)


@triton.jit
def beats(value: Tile, best: Tile) -> Tile:
    """As in PyTorch, the first of equal values wins a pooling window, and NaN beats any number."""
    return (value > best) | (value != value)


@triton.jit
def update_running(
    means: Pointer, variances: Pointer, momentum: Tile, mean: Tile, var: Tile, count: Tile
) -> None:
    """As `Running.update`. Only one program of each group may call it."""
    old_mean, old_var = row_of(means, 0), row_of(variances, 0)
    tl.debug_barrier()  # Several warps may read each channel, and must do so before one writes it.
    unbiased = var * count / (count - 1)
    tl.store(means + channels_at(0), (1 - momentum) * old_mean + momentum * mean)
    tl.store(variances + channels_at(0), (1 - momentum) * old_var + momentum * unbiased)
