"""The 3×3 convolution, compiled.

Maps are (N, H, W, C) and weights (3, 3, inputs, outputs). The derivatives of a convolution and of
its weight gradient are again those two operations, so every order of derivative is as fast.
"""

from typing import Any

import torch
from torch import Tensor

from metamargin.kernels.compiler import call

POINTS = 36


def convolve(maps: Tensor, weight: Tensor, padding: int) -> Tensor:
    """Convolve (N, C, H, W) maps as `conv2d` does."""
    maps = maps.permute(0, 2, 3, 1).contiguous()
    return _Convolve.apply(maps, weight.permute(2, 3, 1, 0), padding).permute(0, 3, 1, 2)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, padding: int) -> Tensor:
        ctx.save_for_backward(maps, weight)
        ctx.padding = padding
        count, height, width, inputs = maps.shape
        outputs, growth = weight.shape[3], 2 * padding - 2
        result = maps.new_empty(count, height + growth, width + growth, outputs)
        spectrum = weight.new_empty(POINTS, inputs, outputs)
        scratch = _scratch(maps, outputs)
        tensors = maps.contiguous(), weight.contiguous(), result, spectrum, scratch
        call("convolve", maps.dtype, *tensors, len(scratch), *maps.shape, outputs, padding)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        maps, weight = ctx.saved_tensors
        for_maps, for_weight, _ = ctx.needs_input_grad
        return (
            _convolve_back(gradient, weight, ctx.padding) if for_maps else None,
            _Correlate.apply(maps, gradient, ctx.padding) if for_weight else None,
            None,
        )


class _Correlate(torch.autograd.Function):
    """The gradient of a convolution's weight, given its input and the gradient of its output."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, gradient: Tensor, padding: int) -> Tensor:
        ctx.save_for_backward(maps, gradient)
        ctx.padding = padding
        inputs, outputs = maps.shape[3], gradient.shape[3]
        scratch = _scratch(maps, outputs)
        parts = len(scratch)
        result = scratch.new_empty(parts, 3, 3, inputs, outputs)
        spectra = scratch.new_empty(parts, POINTS, inputs, outputs)
        tensors = maps.contiguous(), gradient.contiguous(), result, spectra, scratch
        call("correlate", maps.dtype, *tensors, parts, *maps.shape, outputs, padding)
        return result.sum(0)

    @staticmethod
    def backward(ctx: Any, weight: Tensor) -> tuple[Tensor | None, ...]:
        maps, gradient = ctx.saved_tensors
        for_maps, for_gradient, _ = ctx.needs_input_grad
        return (
            _convolve_back(gradient, weight, ctx.padding) if for_maps else None,
            _Convolve.apply(maps, weight, ctx.padding) if for_gradient else None,
            None,
        )


def _convolve_back(gradient: Tensor, weight: Tensor, padding: int) -> Tensor:
    return _Convolve.apply(gradient, weight.flip(0, 1).mT, 2 - padding)


def _scratch(maps: Tensor, outputs: int) -> Tensor:
    """Return a row of working memory for each thread."""
    size = call("scratch_size", maps.dtype, maps.shape[3], outputs)
    return maps.new_empty(torch.get_num_threads(), size, dtype=torch.float32)
