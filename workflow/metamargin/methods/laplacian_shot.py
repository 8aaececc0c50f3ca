"""LaplacianShot (Ziko, Dolz, Granger and Ben Ayed, 2020)."""

import torch
from torch import Tensor

from metamargin.methods._fitting import to_prototypes
from metamargin.methods._head import Head
from metamargin.methods.base import Setup
from metamargin.methods.bd_cspn import rectified


class LaplacianShot(Head):
    """A query is drawn to the nearest rectified prototype, and to its neighbours' labels."""

    title = "LaplacianShot"
    transductive = True
    options = {
        "features": {"enum": ["raw", "unit", "centred"]},
        "steps": {"type": "integer", "minimum": 0, "maximum": 100000},
        "neighbours": {"type": "integer", "minimum": 0},
        "weight": {"type": "number", "minimum": 0, "maximum": 1000000},
        "score_shifted": {"type": "boolean"},
    }

    def __init__(
        self,
        setup: Setup,
        features: str = "centred",
        steps: int = 20,
        neighbours: int = 3,
        weight: float = 0.7,
        score_shifted: bool = True,
    ) -> None:
        super().__init__(setup, features)
        self.steps, self.neighbours, self.weight = steps, neighbours, weight
        self.score_shifted = score_shifted

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = self.prepared(support, queries)
        count = queries.shape[1]
        prototypes, shifted = rectified(support, labels, queries, 1, count)
        queries = shifted if self.score_shifted else queries

        nearness = to_prototypes(queries, queries, "squared").detach()
        nearness.diagonal(dim1=1, dim2=2).fill_(-torch.inf)
        nearest = nearness.topk(min(self.neighbours, count - 1)).indices
        affinity = torch.zeros_like(nearness).scatter_(2, nearest, self.weight)

        scores = own = 2 * to_prototypes(queries, prototypes, "squared")
        for _ in range(self.steps):
            scores = own + affinity @ scores.softmax(2)
        return scores
