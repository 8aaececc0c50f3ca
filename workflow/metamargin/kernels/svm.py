"""A batched, differentiable solver for MetaOptNet's Crammer–Singer dual.

With K the Gram matrix of the support and Y its one-hot labels, it finds the α that

    minimises  ½·trace(αᵀ(K + I)α) − Σ Y·α,  with  α ≤ C·Y  and every row of α summing to 0.

The added identity is the authors' stabiliser. The method is Mehrotra's interior-point
predictor-corrector on the slack s = C·Y − α, whose multiplier is z.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from metamargin.kernels.routes import TRITON, route_on

C = 0.1
MOST_ITERATIONS = 30
#: A training step on a GPU cannot wait to ask whether it has converged, and takes this many.
#: The authors' solver stops at the same number.
UNCHECKED_ITERATIONS = 15
#: The mean of s·z that is aimed at. Not zero, so that further iterations do no harm.
FINAL_GAP = 1e-14
#: A step goes at most this fraction of the way to where s or z would be zero.
BOUNDARY = 0.99
#: The most examples, or classes, whose matrices Triton's kernels hold in registers.
MOST_FUSED = 64


def solve_svm(gram: Tensor, labels: Tensor) -> Tensor:
    """α (episodes, n, way), from float64 `gram` (episodes, n, n) and `labels` (n, way)."""
    return _Dual.apply(gram, labels.T.contiguous()).mT


class _NewtonSystem:
    """Solves (Q + diag(d_c))·x_c + ν = r_c for every class c, with Σ_c x_c = 0.

    The classes meet only in ν, so this takes way + 1 inverses of size n, never one of n·way.
    """

    def __init__(self, quadratic: Tensor, diagonals: Tensor, identity: Tensor) -> None:
        blocks = quadratic[:, None].addcmul(identity, diagonals[..., None])
        self.inverses = torch.linalg.inv_ex(blocks).inverse.mT  # symmetric, and so contiguous
        self.coupling = torch.linalg.inv_ex(self.inverses.sum(1)).inverse

    def solve(self, right: Tensor) -> Tensor:
        episodes, _, examples = right.shape
        free = (self.inverses @ right[..., None]).view(episodes, -1, examples)
        multiplier = self.coupling @ free.sum(1)[..., None]
        solution = free.view(episodes, -1, 1).baddbmm(
            self.inverses.flatten(1, 2), multiplier, alpha=-1
        )
        return solution.view(right.shape)


class _Dual(torch.autograd.Function):
    """In here the labels, α, s and z have a row for each class."""

    @staticmethod
    def forward(ctx: Any, gram: Tensor, labels: Tensor) -> Tensor:
        identity = torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device)
        quadratic = gram + identity
        offset = C * labels @ quadratic - labels
        slack, dual = _start(quadratic, offset, labels)
        checked = _can_wait(gram, trains=ctx.needs_input_grad[0])
        fused = _fused_step(gram, labels)
        for _ in range(MOST_ITERATIONS if checked else UNCHECKED_ITERATIONS):
            if checked and (slack * dual).max() < 2 * FINAL_GAP:
                break
            if fused:
                slack, dual = fused(quadratic, offset, slack, dual)
            else:
                system = _NewtonSystem(quadratic, dual / slack, identity)
                descent = offset.baddbmm(slack, quadratic, alpha=-1)
                slack, dual = _iterate(system, descent, slack, dual)
        alpha = C * labels - slack
        ctx.save_for_backward(quadratic, dual / slack, identity, alpha)
        return alpha

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        """Implicit differentiation. z/s is huge where α is at its bound and holds it there."""
        *system, alpha = ctx.saved_tensors
        product = _NewtonSystem(*system).solve(gradient).mT @ alpha
        return (product + product.mT) / -2, None


def _can_wait(gram: Tensor, *, trains: bool) -> bool:
    may_wait = gram.is_cuda and not trains and not torch.cuda.is_current_stream_capturing()
    return gram.is_cpu or may_wait


def _fused_step(gram: Tensor, labels: Tensor) -> Callable[..., tuple[Tensor, Tensor]] | None:
    suits = gram.dtype == torch.float64 and max(labels.shape) <= MOST_FUSED
    return TRITON.primitives.svm_step if suits and route_on(gram.device) is TRITON else None


def _start(quadratic: Tensor, offset: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return a feasible s and z at the solution's scale, which is about 1/Q for α."""
    length = quadratic.diagonal(dim1=1, dim2=2).mean(1).view(-1, 1, 1)
    slack = C * labels.lerp(labels.mean(0), (1 / (C * length)).clamp(max=1))
    gradient = slack @ quadratic - offset
    dual = gradient - gradient.amin(1, keepdim=True)
    return slack, dual + (_mean(slack * dual) + FINAL_GAP) / slack


def _iterate(
    system: _NewtonSystem, descent: Tensor, slack: Tensor, dual: Tensor
) -> tuple[Tensor, Tensor]:
    """Take one step. Changes are relative: p = Δs/s and q = Δz/z, with p + q + 1 = target/(s·z)."""
    products = slack * dual
    # The predictor aims at s·z = 0. The further it can go, the lower the corrector aims.
    p = system.solve(descent) / slack
    minus_q = p + 1
    reach = _largest(torch.maximum(-p, minus_q)).clamp(min=1).reciprocal()
    centre = (_mean(products) * (1 - reach) ** 3).clamp(min=FINAL_GAP)
    target = centre.addcmul(products, p * minus_q)
    p = system.solve(descent.addcdiv(target, slack)) / slack
    minus_q = (p + 1).addcdiv(target, products, value=-1)
    shrinkage = _largest(torch.maximum(-p, minus_q)).clamp(min=BOUNDARY)
    return (
        slack.addcmul(slack, p / shrinkage, value=BOUNDARY),
        dual.addcmul(dual, minus_q / shrinkage, value=-BOUNDARY),
    )


def _largest(values: Tensor) -> Tensor:
    return values.amax((1, 2), keepdim=True)


def _mean(values: Tensor) -> Tensor:
    return values.mean((1, 2), keepdim=True)
