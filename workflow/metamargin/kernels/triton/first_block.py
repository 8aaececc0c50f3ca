"""The block that reads RGB images. Patches and full-size maps exist only in registers."""

import functools
import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from metamargin.kernels.first_block import TAPS, Patches, by_tap, fold
from metamargin.kernels.primitives import Saved
from metamargin.kernels.running import Running
from metamargin.kernels.triton import folding
from metamargin.kernels.triton.folding import BIAS, PITCH, episode_of
from metamargin.kernels.triton.launching import Pointer, Tile, Tiles, launch
from metamargin.kernels.triton.tiles import DEAD, GROUP, beats, channels_at, load_float, summing

#: The patches in one product.
PATCHES = tl.constexpr(64)


class ImagePatches(Patches):
    """Patches that are read from the images as needed. Its filters are (TAPS, channels)."""

    def __init__(self, images: Tensor, padding: int) -> None:
        self.like, self.images = images, images.detach().movedim(2, -1).float().contiguous()
        self.episodes, count, height, width, _ = self.images.shape
        self.sizes = self.episodes, count, height, width, padding
        self.pooled = count, height // 2 + padding - 1, width // 2 + padding - 1

    def fold(
        self, weight: Tensor, scale: Tensor, shift: Tensor, running: Running | None, training: bool
    ) -> Tensor:
        self._check(weight, scale, shift, *(running[:2] if running else ()))
        if training:
            return folding.fold(weight, scale, shift, running, self._moments)
        return fold(by_tap(weight), scale[None], shift[None], running, None).float()

    def filter(
        self, filters: Tensor, selection: Saved, dtype: torch.dtype, rectify: bool
    ) -> tuple[Tensor, Saved]:
        result = filters.new_empty(*self.pooled, filters.shape[1], dtype=dtype)
        codes = selection[0] if selection else torch.empty_like(result, dtype=torch.uint8)
        tensors = self.images, filters.contiguous(), codes, result
        options = not selection, rectify, precision_of(self.images.device, dtype)
        launch(_filter, self._grid(result), *tensors, *self.sizes, *options)
        return result, (codes,)

    def filter_gradient(self, gradient: Tensor, selection: Saved) -> Tensor:
        grid = summing(self._grid(gradient))
        parts = self.images.new_empty(grid[0], TAPS, gradient.shape[3])
        tensors = self.images, gradient.contiguous(), *selection, parts
        precision = precision_of(self.images.device, gradient.dtype)
        launch(_filter_gradient, grid, *tensors, *self.sizes, precision)
        return parts.sum(0)

    @functools.cached_property
    def _moments(self) -> Tensor:
        grid = summing((triton.cdiv(4 * math.prod(self.pooled), PATCHES.value), self.episodes))
        parts = self.images.new_empty(*grid, PITCH.value, PITCH.value)
        precision = precision_of(self.images.device, torch.float32)
        launch(_sum_products, grid, self.images, parts, *self.sizes[1:], precision)
        return parts.sum(0, dtype=torch.float64)

    def _grid(self, pooled: Tensor) -> tuple[int, int]:
        return triton.cdiv(math.prod(self.pooled), PATCHES.value), pooled.shape[3] // GROUP.value

    def _check(self, weight: Tensor, *vectors: Tensor) -> None:
        if (
            weight.shape[1:] != (3, 3, 3)
            or len(weight) % (self.episodes * GROUP.value)
            or any(vector.shape != (len(weight),) for vector in vectors)
            or any(tensor.dtype != torch.float32 for tensor in (weight, *vectors))
        ):
            found = ", ".join(f"{part.dtype} {tuple(part.shape)}" for part in (weight, *vectors))
            raise ValueError(
                f"the first block takes float32 parameters, with a multiple of {GROUP.value} "
                f"channels for each of its {self.episodes} episodes, not {found}"
            )


def precision_of(device: torch.device, dtype: torch.dtype) -> str:
    """Return what a convolution that gives `dtype` rounds its operands to, as cuDNN would."""
    if dtype == torch.bfloat16:
        return "bfloat16"
    if device.type == "cpu" or (device.type == "cuda" and not torch.cuda.is_tf32_supported()):
        return "ieee"
    cudnn: Any = torch.backends.cudnn
    return "tf32" if cudnn.conv.fp32_precision == "tf32" else "ieee"


@triton.jit
def _sum_products(
    images: Pointer,
    sums: Pointer,
    count: int,
    height: tl.constexpr,
    width: tl.constexpr,
    padding: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    """Sum patch·patchᵀ over an episode, into (programs, episodes, PITCH, PITCH)."""
    episode, total = tl.program_id(1), tl.zeros((PITCH, PITCH), tl.float32)
    rows, columns = height + 2 * padding - 2, width + 2 * padding - 2
    for start in range(
        tl.program_id(0) * PATCHES, count * rows * columns, tl.num_programs(0) * PATCHES
    ):
        index = start + tl.arange(0, PATCHES)[:, None]
        image, y, x = index // (rows * columns), index // columns % rows, index % columns
        place = episode * count + image, y - padding, x - padding, image < count
        patches = _patches(images, place, 0, height, width)
        total = _multiply_add(tl.trans(patches), patches, total, precision)
    tap, part = tl.arange(0, PITCH), tl.program_id(0) * tl.num_programs(1) + episode
    tl.store(sums + (part * PITCH + tap[:, None]) * PITCH + tap[None, :], total)


@triton.jit
def _filter(
    images: Pointer,
    filters: Pointer,
    codes: Pointer,
    result: Pointer,
    episodes: int,
    count: int,
    height: tl.constexpr,
    width: tl.constexpr,
    padding: tl.constexpr,
    choose: tl.constexpr,
    rectify: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    """Filter the images and keep one value a window. If `choose`, write the codes; else obey."""
    tap = tl.arange(0, PITCH)[:, None]
    weights = tl.load(filters + channels_at(tap), tap <= BIAS, 0)
    at, live, place = _windows(tl.program_id(0), episodes, count, height, width, padding)
    zero = tl.zeros((PATCHES, GROUP), tl.float32)
    best = zero if rectify else zero - float("inf")
    if choose:
        code = tl.full((PATCHES, GROUP), DEAD, tl.int32)
    else:
        code = tl.load(codes + at, live, DEAD).to(tl.int32)
    for k in range(4):
        value = _multiply_add(_patches(images, place, k, height, width), weights, zero, precision)
        wins = beats(value, best) if choose else code == k
        best, code = tl.where(wins, value, best), tl.where(wins, k, code)
    tl.store(result + at, best, live)
    if choose:
        tl.store(codes + at, code, live)


@triton.jit
def _filter_gradient(
    images: Pointer,
    gradient: Pointer,
    codes: Pointer,
    sums: Pointer,
    episodes: int,
    count: int,
    height: tl.constexpr,
    width: tl.constexpr,
    padding: tl.constexpr,
    precision: tl.constexpr,
) -> None:
    """Sum (coded patch)·gradientᵀ, into (programs, TAPS, channels)."""
    total = tl.zeros((PITCH, GROUP), tl.float32)
    windows = count * (height // 2 + padding - 1) * (width // 2 + padding - 1)
    for tile in range(tl.program_id(0), tl.cdiv(windows, PATCHES), tl.num_programs(0)):
        at, live, place = _windows(tile, episodes, count, height, width, padding)
        g, code = load_float(gradient + at, live), tl.load(codes + at, live, DEAD)
        for k in range(4):
            patches = _patches(images, place, k, height, width)
            total = _multiply_add(tl.trans(patches), tl.where(code == k, g, 0), total, precision)
    tap = tl.arange(0, PITCH)[:, None]
    tl.store(sums + channels_at(tl.program_id(0) * (BIAS + 1) + tap), total, tap <= BIAS)


@triton.jit
def _windows(
    tile: Tile, episodes: Tile, count: Tile, height: Tile, width: Tile, padding: Tile
) -> Tiles:
    """Return a tile's offsets in the pooled maps, their mask, and its place for `_patches`."""
    rows, columns = height // 2 + padding - 1, width // 2 + padding - 1
    index = tile * PATCHES + tl.arange(0, PATCHES)[:, None]
    image, y, x = index // (rows * columns), index // columns % rows, index % columns
    live = image < count
    place = episode_of(episodes) * count + image, 2 * y - padding, 2 * x - padding, live
    return channels_at(index), live, place


@triton.jit
def _patches(images: Pointer, place: Tiles, code: Tile, height: Tile, width: Tile) -> Tile:
    """Return (PATCHES, PITCH): the 27 values at one pixel of each window, a 1, and zeros."""
    image, top, left, live = place
    tap = tl.arange(0, PITCH)[None, :]
    y, x = top + code // 2 + tap // 9, left + code % 2 + tap // 3 % 3
    inside = live & (tap < BIAS) & (y >= 0) & (y < height) & (x >= 0) & (x < width)
    first = images + image.to(tl.int64) * (height * width * 3)
    values = tl.load(first + ((y * width + x) * 3 + tap % 3), inside, 0)
    return tl.where(live & (tap == BIAS), 1.0, values)


@triton.jit
def _multiply_add(left: Tile, right: Tile, total: Tile, precision: tl.constexpr) -> Tile:
    """TF32 holds every bfloat16 number, so its tensor cores give that product exactly too."""
    unit: tl.constexpr = "ieee" if precision == "ieee" else "tf32"
    return tl.dot(_round(left, precision), _round(right, precision), total, input_precision=unit)


@triton.jit
def _round(values: Tile, precision: tl.constexpr) -> Tile:
    """Round to the nearest. Tensor cores would cut the last bits off, and so shrink each sum."""
    if precision != "ieee":
        unit: tl.constexpr = 1 << (13 if precision == "tf32" else 16)
        bits = (values.to(tl.int32, bitcast=True) + unit // 2) & -unit
        values = tl.where(values == values, bits.to(tl.float32, bitcast=True), values)
    return values
