"""Conv-4's block, by the fastest route that suits its arguments.

The C kernels get only what passes the checks here. All else, mistakes included, goes to
PyTorch, which computes it or says what is wrong.
"""

import torch
from torch import Tensor

from metamargin.kernels import norm, patches, plain_blocks, second_order, winograd
from metamargin.kernels.first_block import first_block, pooled_first_convolution
from metamargin.kernels.routes import C, route_of, working_dtype
from metamargin.kernels.running import Running

GROUP = 64  # The kernels take channels this many at a time.


def conv_block(
    maps: Tensor | patches.Patches,
    weight: Tensor,
    scale: Tensor,
    shift: Tensor,
    running: Running | None,
    *,
    training: bool,
    padding: int,
    pool: bool,
) -> Tensor:
    """Apply a bias-free 3×3 convolution to (N, C, H, W) maps, and then `norm_block`.

    Given the `Patches` of several episodes, or maps that came from those, the parameters have each
    episode's channels one after another, and so has the result.
    """
    if isinstance(maps, patches.Patches):
        dtype = working_dtype(maps.matrix)
        return patches.first_block(
            maps, weight, scale, shift, running, training=training, dtype=dtype
        )
    if training and running is None and _suits_second_order(maps, weight, scale, shift):  # MAML
        maps = second_order.convolve(maps.to(working_dtype(maps)), weight, padding)
        return second_order.norm_block(maps, scale, shift, pool=pool)
    if (
        pool
        and _suits_first(maps, weight, padding)
        and _suits_norm(len(weight), scale, shift, running, training)
    ):
        dtype = working_dtype(maps)
        return first_block(
            maps, weight, scale, shift, running, training=training, padding=padding, dtype=dtype
        )
    maps = _convolve(maps, weight, padding)
    return norm_block(maps, scale, shift, running, training=training, pool=pool)


def convolve_and_pool(maps: Tensor, weight: Tensor, padding: int) -> Tensor:
    """Apply a bias-free 3×3 convolution to (N, C, H, W) maps, and then a 2×2 max-pool."""
    if _suits_first(maps, weight, padding):
        return pooled_first_convolution(maps, weight, padding, working_dtype(maps))
    return torch.max_pool2d(_convolve(maps, weight, padding), 2)


def _convolve(maps: Tensor, weight: Tensor, padding: int) -> Tensor:
    if _suits_convolution(maps, weight, padding) and maps.shape[1] % GROUP == 0:
        return winograd.convolve(maps.to(working_dtype(maps)), weight, padding)
    return plain_blocks.convolve(maps, weight, padding)


def norm_block(
    maps: Tensor,
    scale: Tensor,
    shift: Tensor,
    running: Running | None,
    *,
    training: bool,
    pool: bool,
) -> Tensor:
    """Apply batch norm, ReLU and optionally a 2×2 max-pool to (N, C, H, W) maps.

    Training uses the batch's statistics and updates `running`, if given; evaluation uses `running`.
    The result is twice differentiable, and under autocast has autocast's type.
    """
    maps = maps.to(working_dtype(maps))
    suits_c = (
        _suits_maps(maps, smallest=2)
        and _suits_norm(maps.shape[1], scale, shift, running, training)
        and (training or not _needs_gradient(maps, scale, shift))
        and route_of(maps) is C
    )
    blocks = norm if suits_c else plain_blocks
    return blocks.norm_block(maps, scale, shift, running, training=training, pool=pool)


def _needs_gradient(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def _suits_maps(maps: Tensor, smallest: int) -> bool:
    return maps.ndim == 4 and maps.numel() > 0 and min(maps.shape[2:]) >= smallest


def _suits_convolution(maps: Tensor, weight: Tensor, padding: int) -> bool:
    return (
        padding in (0, 1)
        and _suits_maps(maps, smallest=4 - 2 * padding)
        and _is_parameter(weight, (len(weight), maps.shape[1], 3, 3))
        and len(weight) % GROUP == 0
        and route_of(maps) is C
    )


def _suits_second_order(maps: Tensor, weight: Tensor, scale: Tensor, shift: Tensor) -> bool:
    channels = len(weight)
    return (
        scale.shape == shift.shape == (channels,)
        and maps.shape[1] in (weight.shape[1], channels)  # the latter if it has several episodes
        and route_of(maps) is not C
    )


def _suits_first(images: Tensor, weight: Tensor, padding: int) -> bool:
    suits = _suits_convolution(images, weight, padding)
    return suits and images.shape[1] == 3 and not _needs_gradient(images)


def _suits_norm(
    channels: int, scale: Tensor, shift: Tensor, running: Running | None, training: bool
) -> bool:
    vectors = (scale, shift) if running is None else (scale, shift, running.mean, running.var)
    return (
        (training or running is not None)
        and channels % GROUP == 0
        and all(_is_parameter(vector, (channels,)) for vector in vectors)
    )


def _is_parameter(tensor: Tensor, shape: tuple[int, ...]) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32 and tensor.shape == shape
