"""Logistic regression on fixed features (Tian, Wang, Krishnan, Tenenbaum and Isola, 2020)."""

import math

import torch
from torch import Tensor

from metamargin.methods._head import Head
from metamargin.methods.base import Setup

#: Steps for each unit of √κ, which is about what shrinks the error by a factor of e.
STEPS_PER_ROOT, MOST_STEPS = 10, 20_000


class Logistic(Head):
    """Minimises ½‖W‖² + c·Σ cross-entropy over the support, with a bias that is not penalised."""

    title = "Logistic regression"
    options = {
        "features": {"enum": ["raw", "unit", "centred"]},
        "c": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000},
    }
    default_head = True
    episodes_at_once = 300

    def __init__(self, setup: Setup, features: str = "unit", c: float = 1.0) -> None:
        super().__init__(setup, features)
        self.c = c

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = self.prepared(support, queries)
        mean = support.mean(1, keepdim=True)  # the bias makes up for it, and the fit is quicker
        support, queries = support - mean, queries - mean
        head = self._fit((support @ support.mT).detach(), labels.T)
        return queries @ (head[..., :-1] @ support).mT + head[..., -1:].mT

    def _fit(self, gram: Tensor, labels: Tensor) -> Tensor:
        """Return each class's weight on each example, and its bias, by Nesterov's method."""
        way, examples = labels.shape
        curvature = 1 + self.c * torch.linalg.eigvalsh(gram)[:, -1:, None] / 2
        root = curvature.clamp(min=4 * way).sqrt()
        momentum = (root - 1) / (root + 1)
        head = ahead = gram.new_zeros(len(gram), way, examples + 1)
        for _ in range(min(MOST_STEPS, math.ceil(STEPS_PER_ROOT * root.nan_to_num().max()))):
            weights, bias = ahead.split([examples, 1], dim=2)
            errors = (weights @ gram + bias).softmax(1) - labels
            step = [(weights + self.c * errors) / curvature, 2 * errors.mean(2, keepdim=True)]
            last, head = head, ahead - torch.cat(step, dim=2)
            ahead = head + momentum * (head - last)
        return head
