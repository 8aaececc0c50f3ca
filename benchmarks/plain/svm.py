"""MetaOptNet's dual as one dense quadratic programme, the way a general solver sees it."""

from typing import Any

import torch
from torch import Tensor

C = 0.1
ITERATIONS = 15


def solve_svm(gram: Tensor, labels: Tensor) -> Tensor:
    """α (n, way), from the support's Gram matrix and its one-hot labels."""
    each_example, each_class = (torch.eye(size).to(gram) for size in labels.shape)
    quadratic = torch.kron(gram + each_example, each_class)
    row_sums = torch.kron(each_example, gram.new_ones(1, labels.shape[1]))
    flat = labels.flatten()
    return QuadraticProgramme.apply(quadratic, -flat, C * flat, row_sums).view_as(labels)


class QuadraticProgramme(torch.autograd.Function):
    """Minimises ½·xᵀQx + pᵀx with x ≤ h and Ax = 0, by a primal-dual interior-point method."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, p: Tensor, h: Tensor, a: Tensor) -> Tensor:
        # The slack h − x starts even, which satisfies Ax = 0 when A sums disjoint groups.
        slack = a.T @ (a @ h / a.sum(1))
        dual = torch.ones_like(h) + (q @ (h - slack) + p).abs().max()
        for _ in range(ITERATIONS):
            target = (0.1 * (slack * dual).mean()).clamp(min=1e-14)
            step = solve_kkt(q, dual / slack, a, -(q @ (h - slack) + p + target / slack))
            dual_step = (target + dual * step) / slack - dual
            shrinkage = torch.maximum(step / slack, -dual_step / dual).max()
            length = 1 / (shrinkage / 0.99).clamp(min=1)
            slack, dual = slack - length * step, dual + length * dual_step
        x = h - slack
        ctx.save_for_backward(q, dual / slack, a, x)
        return x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        q, barrier, a, x = ctx.saved_tensors
        outer = torch.outer(solve_kkt(q, barrier, a, gradient), x)
        return -(outer + outer.T) / 2, None, None, None


def solve_kkt(q: Tensor, barrier: Tensor, a: Tensor, right: Tensor) -> Tensor:
    top = torch.cat([q + barrier.diag(), a.T], dim=1)
    bottom = torch.cat([a, a.new_zeros(len(a), len(a))], dim=1)
    padded = torch.cat([right, right.new_zeros(len(a))])
    return torch.linalg.solve(torch.cat([top, bottom]), padded)[: len(q)]
