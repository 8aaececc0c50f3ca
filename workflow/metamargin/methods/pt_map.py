"""PT-MAP (Hu, Gripon and Pateux, 2021)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from metamargin.methods._fitting import to_prototypes
from metamargin.methods._head import Head
from metamargin.methods.base import Setup, class_means

#: For each step. Each starts from the last one's solution.
SINKHORN_ITERATIONS = 40


class PTMAP(Head):
    """After a power transform, optimal transport shares the queries out equally among the classes.

    The prototypes move towards what they were given, and the two steps alternate.
    """

    title = "PT-MAP"
    transductive = assumes_balance = True
    options = {
        "steps": {"type": "integer", "minimum": 0, "maximum": 100000},
        "learning_rate": {"type": "number", "minimum": 0, "maximum": 1},
        "temperature": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000},
        "power": {"type": "number", "exclusiveMinimum": 0, "maximum": 10},
        "normalise": {"type": "boolean"},
        "signed": {"type": "boolean"},
    }

    def __init__(
        self,
        setup: Setup,
        steps: int = 20,
        learning_rate: float = 0.2,
        temperature: float = 10.0,
        power: float = 0.5,
        normalise: bool = True,
        signed: bool = True,
    ) -> None:
        super().__init__(setup, "raw")
        self.steps, self.learning_rate, self.temperature = steps, learning_rate, temperature
        self.power, self.normalise, self.signed = power, normalise, signed

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = self._transformed(support), self._transformed(queries)
        if self.normalise:
            units = (F.normalize(features, dim=2) for features in (support, queries))
            support, queries = (F.normalize(x - x.mean(1, keepdim=True), dim=2) for x in units)

        prototypes, sums = class_means(support, labels), labels.T @ support
        offsets = prototypes.new_zeros(len(prototypes), labels.shape[1], 1)
        for _ in range(self.steps + 1):
            logits = 2 * self.temperature * to_prototypes(queries, prototypes, "squared").mT
            offsets = offsets + _balancing(logits + offsets)
            shares = (logits + offsets).softmax(1)
            counts = shares.sum(2, keepdim=True) + labels.sum(0)[:, None]
            prototypes = prototypes.lerp(sums.baddbmm(shares, queries) / counts, self.learning_rate)
        return (logits + offsets).log_softmax(1).mT

    def _transformed(self, features: Tensor) -> Tensor:
        """Raise features to the power. The authors have no negative ones; ours keep their sign."""
        if not self.signed:
            features = features.relu()
        powers = (features.abs() + 1e-6) ** self.power
        return torch.where(features < 0, -powers, powers)


def _balancing(logits: Tensor) -> Tensor:
    """Return what to add to each class's logits (episodes, way, n) to give it n/way queries."""
    kernel, (way, count) = logits.double().softmax(1) + 1e-100, logits.shape[1:]
    factors = torch.ones_like(kernel[:, :, :1])
    for _ in range(SINKHORN_ITERATIONS):
        factors = count / way / (kernel / (kernel * factors).sum(1, keepdim=True)).sum(2, True)
    return factors.log().to(logits.dtype)
