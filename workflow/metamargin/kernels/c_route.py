"""The C route's primitives, which call the kernels in `c/`."""

import torch
from torch import Tensor

from metamargin.kernels.compiler import call
from metamargin.kernels.first_block import PITCH, TAPS, Patches, Statistics, by_tap, fold
from metamargin.kernels.norm import gradient_terms, second_gradient_terms
from metamargin.kernels.plain_images import IMAGENET_DEVIATION, IMAGENET_MEAN
from metamargin.kernels.primitives import Primitives, Saved
from metamargin.kernels.running import EPSILON, Running


def _crop_and_colour(images: Tensor, boxes: Tensor, colours: Tensor | None, size: int) -> Tensor:
    count, side = images.shape[:2]
    result = boxes.new_empty(count, size, size, 3)
    crops = images, boxes, colours
    moments = boxes.new_tensor([IMAGENET_MEAN, IMAGENET_DEVIATION])
    call("crop_and_colour", torch.float32, *crops, *moments, result, count, side, size)
    return result


class _Patches(Patches):
    """One episode's patches, read from its images as needed. Its filters are (TAPS, channels)."""

    def __init__(self, images: Tensor, padding: int) -> None:
        self.like, self.images = images, images.squeeze(0).permute(0, 2, 3, 1).float().contiguous()
        self.sizes = *self.images.shape[:3], padding

    def fold(
        self, weight: Tensor, scale: Tensor, shift: Tensor, running: Running | None, training: bool
    ) -> Tensor:
        statistics = self._statistics() if training else None
        return fold(by_tap(weight), scale[None], shift[None], running, statistics).float()

    def filter(
        self, filters: Tensor, selection: Saved, dtype: torch.dtype, rectify: bool
    ) -> tuple[Tensor, Saved]:
        count, height, width, padding = self.sizes
        channels, choose = filters.shape[1], not selection
        shape = count, height // 2 + padding - 1, width // 2 + padding - 1, channels
        codes = self.images.new_empty(shape, dtype=torch.uint8) if choose else selection[0]
        result = self.images.new_empty(shape, dtype=dtype)
        tensors = self.images, filters.contiguous(), codes, result
        call("filter_and_pool", dtype, *tensors, choose, rectify, channels, *self.sizes)
        return result, (codes,)

    def filter_gradient(self, gradient: Tensor, selection: Saved) -> Tensor:
        channels = gradient.shape[3]
        result = self.images.new_zeros(len(self.images), channels, PITCH)
        tensors = self.images, gradient.contiguous(), *selection, result
        call("filter_gradient", gradient.dtype, *tensors, channels, *self.sizes)
        return result.sum(0).T[:TAPS].contiguous()

    def _statistics(self) -> Statistics:
        count, height, width, padding = self.sizes
        products = self.images.new_zeros(count, TAPS, PITCH)
        call("patch_products", torch.float32, self.images, products, *self.sizes)
        patches = count * (height + 2 * padding - 2) * (width + 2 * padding - 2)
        moments = products.sum(0, dtype=torch.float64)[:, : TAPS - 1] / patches
        mean = moments[-1]
        return mean[None], moments[:-1] - mean.outer(mean), patches


def _pool(maps: Tensor, centre: Tensor, gain: Tensor, shift: Tensor, side: int) -> Tensor:
    return _pool_with_codes(maps, centre, gain, shift, side)[0]


def _norm(
    maps: Tensor, scale: Tensor, shift: Tensor, running: Running | None, side: int
) -> tuple[Tensor, Saved]:
    mean, var = _statistics(maps)
    if running is not None:
        running.update(mean, var, _pixels(maps))
    r = (var + EPSILON).rsqrt()
    result, codes = _pool_with_codes(maps, mean, scale * r, shift, side)
    return result, (mean, r, codes)


def _norm_gradient(
    gradient: Tensor, maps: Tensor, scale: Tensor, saved: Saved, side: int
) -> tuple[tuple[Tensor, Tensor, Tensor], Saved]:
    mean, r, codes = saved
    pixels, gain = _pixels(maps), scale * r
    mean_g, mean_gy = _coded_means(gradient, codes, maps, mean, side)
    mean_gx = mean_gy * r
    for_maps = torch.empty_like(maps)
    no_u = maps, torch.zeros_like(gain)
    affine = maps, mean, *gradient_terms(gain, r, mean_g, mean_gx)
    call("spread", maps.dtype, gradient, gain, codes, *no_u, *affine, for_maps, *maps.shape, side)
    return (for_maps, mean_gx * pixels, mean_g * pixels), (*saved, mean_g, mean_gx)


def _norm_second_gradient(
    u: Tensor,
    u_scale: Tensor,
    u_shift: Tensor,
    gradient: Tensor,
    maps: Tensor,
    scale: Tensor,
    saved: Saved,
    side: int,
) -> tuple[Tensor, Tensor, Tensor]:
    mean, r, codes, mean_g, mean_gx = saved
    zero, sizes = torch.zeros_like(r), (*maps.shape, side)
    mean_u, mean_uy = _dense_means(u, zero, maps, mean)
    _, mean_ug = _coded_means(gradient, codes, u, zero, side)
    means = mean_g, mean_gx, mean_u, mean_uy * r, mean_ug
    picked, spread, for_scale = second_gradient_terms(scale * r, r, u_scale, u_shift, means)

    for_gradient, for_maps = torch.empty_like(gradient), torch.empty_like(maps)
    u_gain, *affine = picked
    call("pick", maps.dtype, codes, u, u_gain, maps, mean, *affine, for_gradient, *sizes)
    g_gain, u_gain, *affine = spread
    terms = gradient, g_gain, codes, u, u_gain, maps, mean, *affine
    call("spread", maps.dtype, *terms, for_maps, *sizes)
    return for_gradient, for_maps, for_scale * _pixels(maps)


def _pool_with_codes(
    maps: Tensor, centre: Tensor, gain: Tensor, shift: Tensor, side: int
) -> tuple[Tensor, Tensor]:
    count, height, width, channels = maps.shape
    result = maps.new_empty(count, height // side, width // side, channels)
    codes = torch.empty_like(result, dtype=torch.uint8)
    call("pool", maps.dtype, maps, centre, gain, shift, codes, result, *maps.shape, side)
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


PRIMITIVES = Primitives(
    _crop_and_colour, _Patches, _pool, _norm, _norm_gradient, _norm_second_gradient
)
