"""A large weight matrix that a recurrent network applies at every step."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from metamargin.kernels import tf32

#: Smaller products are not worth oneDNN's cost of starting.
SMALLEST_FOR_ONEDNN = 2**22


class Projection:
    """x ↦ x·weightᵀ, computed in `dtype`, for one forward and one backward pass.

    Autograd would form a weight-sized gradient at every step and add them up. This keeps each
    step's input and gradient, and forms the weight's gradient in one product at the end.
    """

    def __init__(self, weight: Tensor, dtype: torch.dtype) -> None:
        self._weight = weight.detach().to(dtype).contiguous()
        self._steps: list[tuple[Tensor, Tensor]] = []
        # Every step depends on the token, so its backward runs after all of theirs.
        self._token = _Gather.apply(weight, self._steps)

    def __call__(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2).to(self._weight.dtype)
        outputs = _Step.apply(rows, self._token, self._weight, self._steps)
        return outputs.to(inputs.dtype).unflatten(0, inputs.shape[:-1])


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, token: Tensor, weight: Tensor, steps: list) -> Tensor:
        ctx.save_for_backward(rows, weight)
        ctx.steps = steps
        return _times_transposed(rows, weight)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        if ctx.needs_input_grad[1]:
            ctx.steps.append((gradient, rows.detach()))
        return _times_transposed(gradient, weight.T), None, None, None


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, steps: list) -> Tensor:
        ctx.steps = steps
        return weight.new_zeros(())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, token: Tensor) -> tuple[Tensor, None]:
        gradients, rows = map(torch.cat, zip(*ctx.steps, strict=True))
        ctx.steps.clear()
        return _times_transposed(gradients.T, rows.T).to(token.dtype), None


def _times_transposed(left: Tensor, right: Tensor) -> Tensor:
    """PyTorch gives float32 products to MKL, which on AMD processors is half as fast as oneDNN."""
    if (
        left.is_cpu
        and left.dtype == torch.float32
        and len(left) * right.numel() >= SMALLEST_FOR_ONEDNN
        and torch.backends.mkldnn.enabled
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    ):
        return torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")
    with tf32.as_cudnn():
        return left @ right.T
