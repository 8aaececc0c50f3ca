"""The class-adaptive linear probe (Silva-Rodríguez et al., 2024)."""

import math
from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from metamargin.methods._text import TextHead
from metamargin.methods.base import Setup

# The authors' SGD. Its first epoch is a warm-up at a constant rate.
BATCH_SIZE, MOMENTUM, WARM_UP_RATE = 256, 0.9, 1e-5


class Clap(TextHead):
    """A cosine classifier that starts at the class names' features, and is drawn back to them.

    The better its name alone labels a class's examples, the stronger the pull.
    """

    title = "CLAP"
    options = {
        "epochs": {"type": "integer", "minimum": 0, "maximum": 100000},
        "learning_rate": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000},
    }

    def __init__(self, setup: Setup, epochs: int = 300, learning_rate: float = 0.1) -> None:
        super().__init__(setup)
        self.epochs, self.learning_rate = epochs, learning_rate

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = self.prepared(support, queries)
        return self.texts.scale * queries @ F.normalize(self._fit(support, labels), dim=2).mT

    @torch.no_grad()
    def _fit(self, support: Tensor, labels: Tensor) -> Tensor:
        """Minimise the cross-entropy + the classes' mean of λ‖w − start‖², and return each w."""
        start, scale = self.texts.raw, self.texts.scale
        at_first = (scale * support @ F.normalize(start, dim=1).T).softmax(2)
        lambdas = ((at_first * labels).sum(1) / labels.sum(0))[:, :, None]
        weights = start.repeat(len(support), 1, 1)
        velocity = torch.zeros_like(weights)
        for rate, rows in self._steps(len(labels)):
            batch, lengths = support[:, rows], weights.norm(dim=2, keepdim=True)
            directions = weights / lengths
            errors = (scale * batch @ directions.mT).softmax(2) - labels[rows]
            by_direction = scale / len(rows) * errors.mT @ batch
            across = by_direction - directions * (directions * by_direction).sum(2, keepdim=True)
            velocity.mul_(MOMENTUM).addcdiv_(across, lengths)
            velocity.addcmul_(lambdas, weights - start, value=2 / len(start))
            weights.sub_(velocity, alpha=rate)
        return weights

    def _steps(self, examples: int) -> Iterator[tuple[float, Tensor]]:
        """Yield each step's rate and examples. An epoch leaves out a last batch that is short."""
        random, size = np.random.RandomState(0), min(BATCH_SIZE, examples)
        for epoch in range(self.epochs):
            decay = (1 + math.cos(math.pi * (epoch - 1) / self.epochs)) / 2
            order = torch.from_numpy(random.permutation(examples))
            for rows in order[: examples // size * size].split(size):
                yield self.learning_rate * decay if epoch else WARM_UP_RATE, rows
