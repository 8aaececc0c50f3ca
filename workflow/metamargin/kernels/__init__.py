"""The operations that take nearly all of the time: compiled on the CPU, else in plain PyTorch."""

from metamargin.kernels.allocator import keep_freed_memory
from metamargin.kernels.blocks import conv_block, convolve_and_pool, norm_block
from metamargin.kernels.compiler import backend
from metamargin.kernels.images import crop_and_colour
from metamargin.kernels.projection import Projection
from metamargin.kernels.running import Running

__all__ = [
    "Projection",
    "Running",
    "backend",
    "conv_block",
    "convolve_and_pool",
    "crop_and_colour",
    "keep_freed_memory",
    "norm_block",
]
