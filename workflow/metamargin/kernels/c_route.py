"""The C route's primitives, which call the kernels in `c/`."""

import torch
from torch import Tensor

from metamargin.kernels.compiler import call
from metamargin.kernels.plain_images import IMAGENET_DEVIATION, IMAGENET_MEAN
from metamargin.kernels.primitives import Primitives


def _crop_and_colour(images: Tensor, boxes: Tensor, colours: Tensor | None, size: int) -> Tensor:
    count, side = images.shape[:2]
    result = boxes.new_empty(count, size, size, 3)
    crops = images, boxes, colours
    moments = boxes.new_tensor([IMAGENET_MEAN, IMAGENET_DEVIATION])
    call("crop_and_colour", torch.float32, *crops, *moments, result, count, side, size)
    return result


PRIMITIVES = Primitives(_crop_and_colour)
