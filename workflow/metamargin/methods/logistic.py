"""Logistic regression on fixed features (Tian, Wang, Krishnan, Tenenbaum and Isola, 2020)."""

import math
from functools import reduce

import torch
from torch import Tensor

from metamargin.methods._head import Head
from metamargin.methods.base import Setup

#: Steps for each unit of √κ, which is about what shrinks the error by a factor of e.
STEPS_PER_ROOT, MOST_STEPS = 10, 20_000


class Logistic(Head):
    """Minimises ½‖W‖² + c·Σ cross-entropy over the support, with a bias that is not penalised.

    Classes weigh the same whatever their sizes, or the bias would favour the largest.
    """

    title = "Logistic regression"
    options = {
        "features": {"enum": ["raw", "unit", "centred"]},
        "c": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000},
    }
    default_head = {"features": "centred"}
    episodes_at_once = 300

    def __init__(self, setup: Setup, features: str = "unit", c: float = 1.0) -> None:
        super().__init__(setup, features)
        self.c = c

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = self.prepared(support, queries)
        weights = (labels / labels.sum(0)).sum(1) * len(labels) / labels.shape[1]
        # The bias makes up for any shift, and this one makes the fit quick.
        mean = (weights[:, None] * support).mean(1, keepdim=True)
        support, queries = support - mean, queries - mean
        head = self._fit(support.detach(), labels.T, weights)
        return queries @ (head[..., :-1] @ support).mT + head[..., -1:].mT

    def _fit(self, support: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        """Return each class's coefficient on each example, and its bias, by Nesterov's method."""
        way, examples = labels.shape
        # The examples' Gram matrix, as its two factors if that is cheaper.
        if examples > 2 * support.shape[2]:
            gram, weighted = [support, support.mT], support.mT @ (weights[:, None] * support)
        else:
            gram = [support @ support.mT]
            weighted = gram[0] * weights.outer(weights).sqrt()
        curvature = 1 + self.c * torch.linalg.eigvalsh(weighted)[:, -1:, None] / 2
        root = curvature.clamp(min=4 * way).sqrt()
        momentum = (root - 1) / (root + 1)
        head = ahead = support.new_zeros(len(support), way, examples + 1)
        for _ in range(min(MOST_STEPS, math.ceil(STEPS_PER_ROOT * root.nan_to_num().max()))):
            dual, bias = ahead.split([examples, 1], dim=2)
            errors = ((reduce(torch.matmul, gram, dual) + bias).softmax(1) - labels) * weights
            step = [(dual + self.c * errors) / curvature, 2 * errors.mean(2, keepdim=True)]
            last, head = head, ahead - torch.cat(step, dim=2)
            ahead = head + momentum * (head - last)
        return head
