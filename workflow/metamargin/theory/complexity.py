"""Gaussian complexity, Γ = E sup (2/N)·Σ γ_i·a_i, by gradient ascent.

Ascent can stop short of the supremum, so this is a lower estimate and certifies nothing.
"""

import math
from collections.abc import Callable, Iterable
from statistics import fmean, stdev

import numpy as np
import torch
from torch import Tensor

#: The weights to ascend on, and a function that gives their scores, (N, labels).
Start = tuple[list[Tensor], Callable[[], Tensor]]


def gaussian_complexity(
    starts: Iterable[Start], random: np.random.Generator, *, steps: int, rate: float
) -> tuple[float, float]:
    """The mean over one draw of γ for each of `starts`, and its standard error."""
    suprema = [_ascend(*start, random, steps, rate) for start in starts]
    return fmean(suprema), stdev(suprema) / math.sqrt(len(suprema))


@torch.enable_grad()
def _ascend(
    weights: list[Tensor],
    scores_of: Callable[[], Tensor],
    random: np.random.Generator,
    steps: int,
    rate: float,
) -> float:
    """Steps of a shrinking size along the gradient's signs, which no scale of the scores upsets."""
    scores = scores_of()
    noise = torch.from_numpy(random.standard_normal(len(scores)) * 2 / len(scores)).to(scores)
    best = (noise @ scores).max().item()
    for step in range(steps):
        grads = torch.autograd.grad((noise @ scores).max(), weights, materialize_grads=True)
        with torch.no_grad():
            for weight, grad in zip(weights, grads, strict=True):
                weight.add_(grad.sign(), alpha=rate * (1 - step / steps))
        scores = scores_of()
        best = max(best, (noise @ scores).max().item())
    return best
