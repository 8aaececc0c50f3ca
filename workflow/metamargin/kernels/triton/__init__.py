"""The Triton route's primitives. Only `routes` imports this, since Triton may be missing."""

from metamargin.kernels.primitives import Primitives
from metamargin.kernels.triton import images

PRIMITIVES = Primitives(images.crop_and_colour)
