"""The Triton route's primitives. Only `routes` imports this, since Triton may be missing."""

from metamargin.kernels.primitives import Primitives
from metamargin.kernels.triton import first_block, images, norm, norm_gradients, svm

PRIMITIVES = Primitives(
    images.crop_and_colour,
    first_block.ImagePatches,
    norm.pool,
    norm.norm,
    norm_gradients.gradient,
    norm_gradients.second_gradient,
    svm.step,
)
