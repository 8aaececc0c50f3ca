"""A batched, differentiable solver for MetaOptNet's Crammer–Singer dual.

With K the Gram matrix of the support and Y its one-hot labels, it finds the α that

    minimises  ½·trace(αᵀ(K + I)α) − Σ Y·α,  with  α ≤ C·Y  and every row of α summing to 0.

The added identity is the authors' stabiliser. The method is Mehrotra's interior-point
predictor-corrector on the slack s = C·Y − α, whose multiplier is z.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

C = 0.1
MOST_ITERATIONS = 30
#: The mean of s·z that is aimed at. Not zero, so that further iterations do no harm.
FINAL_GAP = 1e-14


def solve_svm(gram: Tensor, labels: Tensor) -> Tensor:
    """α (episodes, n, way), from float64 `gram` (episodes, n, n) and `labels` (n, way)."""
    return _Dual.apply(gram, labels)


class _NewtonSystem:
    """Solves (Q + diag(d_c))·x_c + ν = r_c for every class c, with Σ_c x_c = 0.

    The classes meet only in ν, so this takes way + 1 inverses of size n, never one of n·way.
    """

    def __init__(self, quadratic: Tensor, diagonals: Tensor) -> None:
        blocks = quadratic[:, None] + diagonals.mT.diag_embed()
        self.inverses = torch.linalg.inv_ex(blocks).inverse
        self.coupling = torch.linalg.inv_ex(self.inverses.sum(1)).inverse

    def solve(self, right: Tensor) -> Tensor:
        free = self.inverses @ right.mT[..., None]
        multiplier = self.coupling @ free.sum(1)
        return (free - self.inverses @ multiplier[:, None])[..., 0].mT


class _Dual(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gram: Tensor, labels: Tensor) -> Tensor:
        quadratic = gram + torch.eye(len(labels), dtype=gram.dtype, device=gram.device)
        slack = gram.new_full((len(gram), *labels.shape), C / labels.shape[1])
        dual = _largest((labels - quadratic @ (C * labels - slack)).abs()).expand_as(slack) + 1
        for _ in range(MOST_ITERATIONS):
            if _has_converged(slack, dual):
                break
            slack, dual = _iterate(quadratic, labels, slack, dual)
        alpha = C * labels - slack
        ctx.save_for_backward(quadratic, dual / slack, alpha)
        return alpha

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        """Implicit differentiation. z/s is huge where α is at its bound and holds it there."""
        quadratic, stiffness, alpha = ctx.saved_tensors
        product = _NewtonSystem(quadratic, stiffness).solve(gradient) @ alpha.mT
        return -(product + product.mT) / 2, None


def _has_converged(slack: Tensor, dual: Tensor) -> bool:
    """Asking a GPU would cost more than the iterations that are left."""
    return slack.is_cpu and bool((slack * dual).max() < 2 * FINAL_GAP)


def _iterate(quadratic: Tensor, labels: Tensor, slack: Tensor, dual: Tensor) -> tuple[Tensor, ...]:
    descent = quadratic @ (C * labels - slack) - labels
    system = _NewtonSystem(quadratic, dual / slack)

    def step_towards(target: Tensor | float) -> tuple[Tensor, Tensor, Tensor]:
        """Newton's step towards s·z = target, and the share of it that keeps both positive."""
        slack_step = system.solve(descent + target / slack)
        dual_step = (target - dual * slack_step) / slack - dual
        shrinkage = _largest(-torch.minimum(slack_step / slack, dual_step / dual))
        return slack_step, dual_step, 1 / (shrinkage / 0.99).clamp(min=1)

    slack_step, dual_step, share = step_towards(0.0)
    gap = (slack * dual).mean((1, 2), keepdim=True)
    hoped = ((slack + share * slack_step) * (dual + share * dual_step)).mean((1, 2), keepdim=True)
    centre = (gap * (hoped / gap) ** 3).clamp(min=FINAL_GAP)
    slack_step, dual_step, share = step_towards(centre - share**2 * slack_step * dual_step)
    return slack + share * slack_step, dual + share * dual_step


def _largest(values: Tensor) -> Tensor:
    return values.amax((1, 2), keepdim=True)
