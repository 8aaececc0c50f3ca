"""The operations that take nearly all of the time: compiled on the CPU, else in plain PyTorch."""

from metamargin.kernels.allocator import keep_freed_memory
from metamargin.kernels.blocks import conv_block, convolve_and_pool, is_compiled, norm_block
from metamargin.kernels.compiler import backend, uncompiled
from metamargin.kernels.images import crop_and_colour
from metamargin.kernels.patches import Patches
from metamargin.kernels.projection import Projection
from metamargin.kernels.running import Running
from metamargin.kernels.subnormals import flush_subnormals
from metamargin.kernels.tf32 import convolutions_in

__all__ = [
    "Patches",
    "Projection",
    "Running",
    "backend",
    "conv_block",
    "convolutions_in",
    "convolve_and_pool",
    "crop_and_colour",
    "flush_subnormals",
    "is_compiled",
    "keep_freed_memory",
    "norm_block",
    "uncompiled",
]
