"""Losses on class scores.

Each takes `scores` of shape (examples, classes) and integer `labels` of shape (examples,),
and returns the mean over the examples.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import torch.nn.functional as F
from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]
Function = TypeVar("Function")


def titled(title: str) -> Callable[[Function], Function]:
    """Mark a loss that a study can name, and give its title. The catalogue reads the mark."""
    return lambda function: function


@titled("Cross-entropy")
def cross_entropy(scores: Tensor, labels: Tensor) -> Tensor:
    """Return the mean of −f_y + ln Σ exp f_c."""
    return F.cross_entropy(scores, labels)


@titled("Multi-margin")
def multi_margin(scores: Tensor, labels: Tensor, rho: float) -> Tensor:
    """Return Ψ: the mean of max(0, 1 − (f_y − f_c)/ρ) over the wrong classes c.

    PyTorch's loss of the same name is Ψ·ρ(k − 1)/k, which would tie the step size to ρ.
    """
    hinges = (1 - _leads(scores, labels, rho) / rho).relu()
    return hinges.sum(1).mean() / (scores.shape[1] - 1)


def ramp(scores: Tensor, labels: Tensor, rho: float) -> Tensor:
    """Return Φ: 1 − margin/ρ, clipped to [0, 1]. It serves the bounds, not training."""
    margins = _leads(scores, labels, rho).amin(1)
    return (1 - margins / rho).clamp(0, 1).mean()


def _leads(scores: Tensor, labels: Tensor, rho: float) -> Tensor:
    """f_y − f_c for every class c, and infinity for y itself."""
    if not 0 < rho < math.inf:
        raise ValueError(f"rho must be a positive number, not {rho}")
    if scores.ndim != 2 or scores.shape[1] < 2 or labels.shape != scores.shape[:1]:
        raise ValueError(
            "scores must have shape (examples, classes), with two classes or more, and labels "
            f"(examples,), not {tuple(scores.shape)} and {tuple(labels.shape)}"
        )
    true = labels[:, None].long()
    return (scores.gather(1, true) - scores).scatter(1, true, math.inf)
