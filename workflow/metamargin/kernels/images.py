"""The image pipeline: check its arguments, then run it by the route that suits them."""

import torch
from torch import Tensor

from metamargin.kernels import plain_images
from metamargin.kernels.routes import PYTORCH, route_on

LARGEST_SIDE = 8192  # The C kernel keeps a few rows on the stack.


def crop_and_colour(images: Tensor, boxes: Tensor, colours: Tensor | None, size: int) -> Tensor:
    """Crop, resize, jitter and normalise images, as Pillow would but for its rounding.

    Args:
        images: uint8 (N, S, S, 3).
        boxes: float32 (N, 4): left, top, right and bottom, as fractions of the image.
            A left beyond the right flips the crop. What lies outside the image is black.
        colours: float32 (N, 3): brightness, contrast and saturation factors; or None.
        size: the side of the result.

    Returns:
        float32 (N, 3, size, size), channels-last.
    """
    count, side = images.shape[:2]
    _check("images", images, torch.uint8, (count, side, side, 3))
    _check("boxes", boxes, torch.float32, (count, 4))
    if colours is not None:
        _check("colours", colours, torch.float32, (count, 3))
        colours = colours.contiguous()
    if min(side, size) < 1:
        raise ValueError(f"cannot resize images of side {side} to size {size}")
    if images.is_cpu:  # On another device, looking at values would wait for it.
        _check_boxes(boxes)
    route = route_on(images.device)
    if route is PYTORCH or not images.is_contiguous() or max(side, size) > LARGEST_SIDE:
        return plain_images.crop_and_colour(images, boxes, colours, size)
    pixels = route.primitives.crop_and_colour(images, boxes.contiguous(), colours, size)
    return pixels.permute(0, 3, 1, 2)


def _check(name: str, tensor: Tensor, dtype: torch.dtype, shape: tuple[int, ...]) -> None:
    if tensor.dtype != dtype or tensor.shape != shape:
        found = f"{tensor.dtype} {tuple(tensor.shape)}"
        raise ValueError(f"{name} must be {dtype} {shape}, not {found}")


def _check_boxes(boxes: Tensor) -> None:
    inside = ((boxes >= -4) & (boxes <= 5)).all(1)
    if not inside.all():
        raise ValueError(f"boxes must lie within [-4, 5], unlike {boxes[~inside][0].tolist()}")
