"""Conv-4's block in plain PyTorch, for any device and precision."""

import torch
from torch import Tensor
from torch.nn import functional

from metamargin.kernels.running import EPSILON, Running


def convolve(maps: Tensor, weight: Tensor, padding: int) -> Tensor:
    """Apply a bias-free 3×3 convolution."""
    maps = maps.contiguous(memory_format=torch.channels_last)
    return functional.conv2d(maps, weight, padding=padding)


def norm_block(
    maps: Tensor,
    scale: Tensor,
    shift: Tensor,
    running: Running | None,
    *,
    training: bool,
    pool: bool,
) -> Tensor:
    """Apply batch norm, ReLU and optionally a 2×2 max-pool."""
    mean, var, momentum = running or (None, None, 0.0)
    maps = functional.batch_norm(maps, mean, var, scale, shift, training, momentum, EPSILON)
    # ReLU commutes with the maximum, and after pooling it has a quarter of the work.
    return functional.relu(functional.max_pool2d(maps, 2) if pool else maps)
