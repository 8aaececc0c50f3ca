"""Cropping and colour jitter in plain PyTorch, with no host read or copy from the host."""

import torch
from torch import Tensor

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


def crop_and_colour(images: Tensor, boxes: Tensor, colours: Tensor | None, size: int) -> Tensor:
    """Crop, resize, jitter and normalise images, as `images.crop_and_colour` describes."""
    count, side = images.shape[:2]
    left, top, right, bottom = boxes.unbind(1)
    device = images.device.type
    # The meta device, on which shapes and placement are checked, has no autocast to turn off.
    with torch.autocast("cpu" if device == "meta" else device, enabled=False):
        pixels = images.float().reshape(count, side, side * 3)
        pixels = torch.bmm(_filters(top, bottom, side, size), pixels)
        pixels = pixels.view(count, size, side, 3).transpose(2, 3).reshape(count, size * 3, side)
        pixels = torch.bmm(pixels, _filters(left, right, side, size).mT)
    pixels = pixels.view(count, size, 3, size).transpose(1, 2) / 255
    if colours is not None:
        pixels = _enhance(pixels, colours)
    channels = zip(pixels.unbind(1), IMAGENET_MEAN, IMAGENET_DEVIATION, strict=True)
    normalised = [(channel - mean) / deviation for channel, mean, deviation in channels]
    return torch.stack(normalised, dim=3).permute(0, 3, 1, 2)


def _filters(start: Tensor, stop: Tensor, side: int, size: int) -> Tensor:
    """Return (N, size, side) triangle weights, widened when shrinking so as not to alias.

    A pixel whose centre lies outside the image has none, and so is black.
    """
    step = ((stop - start) * (side / size)).view(-1, 1, 1)
    targets = torch.arange(size, device=start.device).view(-1, 1) + 0.5
    sources = torch.arange(side, device=start.device) + 0.5
    centres = start.view(-1, 1, 1) * side + targets * step
    weights = (1 - (sources - centres).abs() / step.abs().clamp(min=1)).clamp(min=0)
    inside = (centres >= 0) & (centres <= side)
    return torch.where(inside, weights / weights.sum(2, keepdim=True), 0)


def _enhance(pixels: Tensor, colours: Tensor) -> Tensor:
    """Blend away from black, then from the mean grey, then from each pixel's own grey."""
    brightness, contrast, saturation = colours.reshape(-1, 3, 1, 1, 1).unbind(1)
    pixels = (pixels * brightness).clamp(0, 1)
    pixels = _grey(pixels).mean((2, 3), keepdim=True).lerp(pixels, contrast).clamp(0, 1)
    return _grey(pixels).lerp(pixels, saturation).clamp(0, 1)


def _grey(pixels: Tensor) -> Tensor:
    red, green, blue = pixels.split(1, dim=1)
    return 0.299 * red + 0.587 * green + 0.114 * blue
