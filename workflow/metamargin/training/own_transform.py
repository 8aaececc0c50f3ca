"""A user's transform of training images, with its randomness tied to the step."""

import torch
from torch import Tensor

from metamargin.errors import UserError
from metamargin.kernels.plain_images import IMAGENET_DEVIATION, IMAGENET_MEAN
from metamargin.models import plugins
from metamargin.models.seeding import seeded


def apply(source: str, images: Tensor, seed: int) -> Tensor:
    """Return normalised images (n, 3, size, size), each put through a plug-in's `transform`."""
    transform = plugins.load("transform", source)
    mean, deviation = (torch.tensor(x).view(3, 1, 1) for x in (IMAGENET_MEAN, IMAGENET_DEVIATION))
    with seeded(images.device, seed):
        results = [transform(image) for image in (images * deviation + mean).clamp(0, 1)]
    for result in results:
        is_tensor = isinstance(result, Tensor)
        if not (is_tensor and result.is_floating_point() and result.shape == images.shape[1:]):
            found = f"{result.dtype} {tuple(result.shape)}" if is_tensor else type(result).__name__
            raise UserError(
                "plugins.transforms: `transform(image)` must return what it is given, a float "
                f"tensor of shape {tuple(images.shape[1:])}, not {found}."
            )
    return (torch.stack(results).float() - mean) / deviation
