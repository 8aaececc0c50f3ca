"""The operations that take nearly all of the time, each with a plain PyTorch fallback."""

from metamargin.kernels.allocator import keep_freed_memory
from metamargin.kernels.plain_blocks import Running, conv_block, norm_block
from metamargin.kernels.plain_images import crop_and_colour


def backend() -> str:
    return "pytorch"


__all__ = ["Running", "backend", "conv_block", "crop_and_colour", "keep_freed_memory", "norm_block"]
