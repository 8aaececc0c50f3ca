"""Conv-4's block in plain PyTorch, for any device and precision."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

EPSILON = 1e-5


class Running(NamedTuple):
    """Batch normalisation's running statistics, which training updates in place."""

    mean: Tensor
    var: Tensor
    momentum: float


def conv_block(
    maps: Tensor,
    weight: Tensor,
    scale: Tensor,
    shift: Tensor,
    running: Running | None,
    *,
    training: bool,
    padding: int,
    pool: bool,
) -> Tensor:
    maps = maps.contiguous(memory_format=torch.channels_last)
    maps = functional.conv2d(maps, weight, padding=padding)
    return norm_block(maps, scale, shift, running, training=training, pool=pool)


def norm_block(
    maps: Tensor,
    scale: Tensor,
    shift: Tensor,
    running: Running | None,
    *,
    training: bool,
    pool: bool,
) -> Tensor:
    if torch.is_autocast_enabled(maps.device.type) and maps.dtype == torch.float32:
        maps = maps.to(torch.get_autocast_dtype(maps.device.type))
    mean, var, momentum = running or (None, None, 0.0)
    maps = functional.batch_norm(maps, mean, var, scale, shift, training, momentum, EPSILON)
    # ReLU commutes with the maximum, and after pooling it has a quarter of the work.
    return functional.relu(functional.max_pool2d(maps, 2) if pool else maps)
