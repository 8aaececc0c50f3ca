"""The operations that take nearly all of the time. `routes` says how each is computed."""

from metamargin.kernels.allocator import keep_freed_memory
from metamargin.kernels.blocks import conv_block, convolve_and_pool, norm_block, patches_of
from metamargin.kernels.first_block import Patches
from metamargin.kernels.images import crop_and_colour
from metamargin.kernels.projection import Projection
from metamargin.kernels.routes import PYTORCH, TRITON, route_of, route_on, using
from metamargin.kernels.running import Running
from metamargin.kernels.subnormals import flush_subnormals
from metamargin.kernels.tf32 import convolutions_in

__all__ = [
    "PYTORCH",
    "TRITON",
    "Patches",
    "Projection",
    "Running",
    "conv_block",
    "convolutions_in",
    "convolve_and_pool",
    "crop_and_colour",
    "flush_subnormals",
    "keep_freed_memory",
    "norm_block",
    "patches_of",
    "route_of",
    "route_on",
    "using",
]
