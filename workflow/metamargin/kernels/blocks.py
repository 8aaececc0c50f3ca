"""Conv-4's block, by the fastest route that suits its arguments.

The fused kernels get only what passes the checks here. All else, mistakes included, goes to
PyTorch, which computes it or says what is wrong.
"""

import torch
from torch import Tensor

from metamargin.kernels import norm, plain_blocks, second_order, winograd
from metamargin.kernels.first_block import Patches, first_block, pooled_first_convolution
from metamargin.kernels.patches import PatchMatrix
from metamargin.kernels.primitives import GROUP
from metamargin.kernels.routes import PYTORCH, TRITON, C, route_of, working_dtype
from metamargin.kernels.running import Running

#: Triton's kernels number the pixels in 32 bits, though their offsets have 64.
MOST_PIXELS = 2**28


def patches_of(images: Tensor, padding: int) -> Patches:
    """Return the patches of (episodes, n, 3, h, w) images, for `conv_block` to read many times."""
    if route_of(images) is TRITON and _suits_padding(images[0], padding) and images.shape[2] == 3:
        return TRITON.primitives.patches(images, padding)
    return PatchMatrix(images, padding)


def conv_block(
    maps: Tensor | Patches,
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
    if (
        isinstance(maps, Tensor)
        and pool
        and _suits_first(maps, weight, padding)
        and _suits_norm(maps, len(weight), scale, shift, running, training)
    ):
        maps = route_of(maps).primitives.patches(maps[None], padding)
    if isinstance(maps, Patches):
        dtype = working_dtype(maps.like)
        return first_block(maps, weight, scale, shift, running, training=training, dtype=dtype)
    if training and running is None and _suits_second_order(maps, weight, scale, shift):  # MAML
        maps = second_order.convolve(maps.to(working_dtype(maps)), weight, padding)
        if not _suits_fused_norm(maps, scale, shift, running, training):
            return second_order.norm_block(maps, scale, shift, pool=pool)
    else:
        maps = _convolve(maps, weight, padding)
    return norm_block(maps, scale, shift, running, training=training, pool=pool)


def convolve_and_pool(maps: Tensor, weight: Tensor, padding: int) -> Tensor:
    """Apply a bias-free 3×3 convolution to (N, C, H, W) maps, and then a 2×2 max-pool."""
    if _suits_first(maps, weight, padding):
        patches = route_of(maps).primitives.patches(maps[None], padding)
        return pooled_first_convolution(patches, weight, working_dtype(maps))
    return torch.max_pool2d(_convolve(maps, weight, padding), 2)


def _convolve(maps: Tensor, weight: Tensor, padding: int) -> Tensor:
    if (
        _suits_convolution(maps, weight, padding)
        and maps.shape[1] % GROUP == 0
        and route_of(maps) is C
    ):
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
    arguments = maps, scale, shift, running
    if _suits_fused_norm(*arguments, training):
        return norm.norm_block(route_of(maps).primitives, *arguments, training=training, pool=pool)
    return plain_blocks.norm_block(*arguments, training=training, pool=pool)


def _needs_gradient(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def _suits_maps(maps: Tensor, smallest: int) -> bool:
    return (
        maps.ndim == 4
        and 0 < maps.numel() <= MOST_PIXELS * maps.shape[1]
        and min(maps.shape[2:]) >= smallest
    )


def _suits_padding(maps: Tensor, padding: int) -> bool:
    return padding in (0, 1) and _suits_maps(maps, smallest=4 - 2 * padding)


def _suits_convolution(maps: Tensor, weight: Tensor, padding: int) -> bool:
    return (
        _suits_padding(maps, padding)
        and _is_parameter(weight, (len(weight), maps.shape[1], 3, 3), maps)
        and len(weight) % GROUP == 0
    )


def _suits_second_order(maps: Tensor, weight: Tensor, scale: Tensor, shift: Tensor) -> bool:
    channels = len(weight)
    return (
        scale.shape == shift.shape == (channels,)
        and maps.shape[1] in (weight.shape[1], channels)  # the latter if it has several episodes
        and route_of(maps) is not C
    )


def _suits_first(images: Tensor, weight: Tensor, padding: int) -> bool:
    return (
        _suits_convolution(images, weight, padding)
        and images.shape[1] == 3
        and not _needs_gradient(images)
        and route_of(images) is not PYTORCH
    )


def _suits_fused_norm(
    maps: Tensor, scale: Tensor, shift: Tensor, running: Running | None, training: bool
) -> bool:
    return (
        _suits_maps(maps, smallest=2)
        and _suits_norm(maps, maps.shape[1], scale, shift, running, training)
        and (training or not _needs_gradient(maps, scale, shift))
        and route_of(maps) is not PYTORCH
    )


def _suits_norm(
    like: Tensor,
    channels: int,
    scale: Tensor,
    shift: Tensor,
    running: Running | None,
    training: bool,
) -> bool:
    buffers = () if running is None else (running.mean, running.var)
    return (
        (training or running is not None)
        and channels % GROUP == 0
        and all(_is_parameter(vector, (channels,), like) for vector in (scale, shift, *buffers))
        and all(buffer.is_contiguous() for buffer in buffers)
    )


def _is_parameter(tensor: Tensor, shape: tuple[int, ...], like: Tensor) -> bool:
    return tensor.device == like.device and tensor.dtype == torch.float32 and tensor.shape == shape
