"""Cropping, resizing, colour jitter and normalisation. A tile is (pixels, RGB and a spare lane)."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from metamargin.kernels.plain_images import IMAGENET_DEVIATION, IMAGENET_MEAN
from metamargin.kernels.triton.launching import Pointer, Tile, Tiles, launch

PIXELS = tl.constexpr(256)
MEAN_RED, MEAN_GREEN, MEAN_BLUE = map(tl.constexpr, IMAGENET_MEAN)
DEVIATION_RED, DEVIATION_GREEN, DEVIATION_BLUE = map(tl.constexpr, IMAGENET_DEVIATION)


def crop_and_colour(images: Tensor, boxes: Tensor, colours: Tensor | None, size: int) -> Tensor:
    """Return (N, size, size, 3) images. Contrast needs each one's mean grey, so a second pass."""
    count, side = images.shape[:2]
    tiles = triton.cdiv(size * size, PIXELS.value)
    cropped, greys = boxes.new_empty(count, size, size, 3), boxes.new_empty(count, tiles)
    launch(_crop, (count * tiles,), images, boxes, colours, cropped, greys, side, size)
    if colours is None:
        return cropped
    result = torch.empty_like(cropped)
    launch(_colour, (count * tiles,), cropped, colours, greys.sum(1), result, size)
    return result


@triton.jit
def _crop(
    images: Pointer,
    boxes: Pointer,
    colours: Pointer,
    result: Pointer,
    greys: Pointer,
    side: tl.constexpr,
    size: tl.constexpr,
) -> None:
    """Resample, and then normalise; or, given `colours`, brighten and sum each tile's grey."""
    image, pixel, lane, at, live = _tile(size)
    box = boxes + 4 * image
    x, left, x_reach, x_taps = _triangle(tl.load(box), tl.load(box + 2), pixel % size, side, size)
    y, top, y_reach, y_taps = _triangle(
        tl.load(box + 1), tl.load(box + 3), pixel // size, side, size
    )
    shown = live & (x >= 0) & (x <= side) & (y >= 0) & (y <= side)
    source = images + image * (side * side * 3) + lane
    rgb, total = tl.zeros((PIXELS, 4), tl.float32), tl.zeros((PIXELS, 1), tl.float32)
    for down in range(y_taps):
        y_weight = tl.maximum(1 - tl.abs(top + down + 0.5 - y) / y_reach, 0)
        for across in range(x_taps):
            weight = y_weight * tl.maximum(1 - tl.abs(left + across + 0.5 - x) / x_reach, 0)
            values = tl.load(source + ((top + down) * side + left + across) * 3, shown, 0)
            rgb += weight * values.to(tl.float32)
            total += weight
    rgb = rgb / tl.where(shown, 255 * total, 1)
    if colours is None:
        rgb = _normalise(rgb, lane)
    else:
        rgb = tl.clamp(rgb * tl.load(colours + 3 * image), 0.0, 1.0)
        tl.store(greys + tl.program_id(0), tl.sum(_grey(rgb, lane)))
    tl.store(result + at, rgb, live)


@triton.jit
def _colour(
    cropped: Pointer, colours: Pointer, greys: Pointer, result: Pointer, size: tl.constexpr
) -> None:
    """Blend away from the mean grey, then from each pixel's own grey, and normalise."""
    image, _pixel, lane, at, live = _tile(size)
    contrast, saturation = tl.load(colours + 3 * image + 1), tl.load(colours + 3 * image + 2)
    rgb = _blend(tl.load(greys + image) / (size * size), tl.load(cropped + at, live, 0), contrast)
    rgb = _blend(_grey(rgb, lane), rgb, saturation)
    tl.store(result + at, _normalise(rgb, lane), live)


@triton.jit
def _tile(size: tl.constexpr) -> Tiles:
    """Return this program's image, pixels and lanes, their offsets in the result, and a mask."""
    tiles = tl.cdiv(size * size, PIXELS)
    image = (tl.program_id(0) // tiles).to(tl.int64)
    pixel = tl.program_id(0) % tiles * PIXELS + tl.arange(0, PIXELS)[:, None]
    lane = tl.arange(0, 4)[None, :]
    at = image * (size * size * 3) + pixel * 3 + lane
    return image, pixel, lane, at, (pixel < size * size) & (lane < 3)


@triton.jit
def _triangle(
    start: Tile, stop: Tile, target: Tile, side: tl.constexpr, size: tl.constexpr
) -> Tiles:
    """Return the centres, first sources, reach and taps of the filters along one axis.

    A GPU's boxes are not checked, so the sources stay inside the image whatever the box.
    """
    step = (stop - start) * (side / size)
    centre, reach = start * side + (target + 0.5) * step, tl.maximum(tl.abs(step), 1)
    taps = tl.maximum(tl.minimum(tl.ceil(2 * reach).to(tl.int32), side), 0)
    first = tl.maximum(tl.minimum((centre - reach + 0.5).to(tl.int32), side - taps), 0)
    return centre, first, reach, taps


@triton.jit
def _blend(grey: Tile, rgb: Tile, factor: Tile) -> Tile:
    return tl.clamp(grey + factor * (rgb - grey), 0.0, 1.0)


@triton.jit
def _grey(rgb: Tile, lane: Tile) -> Tile:
    weighted = rgb * _by_lane(lane, 0.299, 0.587, 0.114)
    return tl.sum(tl.where(lane < 3, weighted, 0), 1, keep_dims=True)


@triton.jit
def _normalise(rgb: Tile, lane: Tile) -> Tile:
    mean = _by_lane(lane, MEAN_RED, MEAN_GREEN, MEAN_BLUE)
    return (rgb - mean) / _by_lane(lane, DEVIATION_RED, DEVIATION_GREEN, DEVIATION_BLUE)


@triton.jit
def _by_lane(lane: Tile, red: tl.constexpr, green: tl.constexpr, blue: tl.constexpr) -> Tile:
    return tl.where(lane == 0, red, tl.where(lane == 1, green, blue))
