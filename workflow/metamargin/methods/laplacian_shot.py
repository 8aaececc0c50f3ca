"""LaplacianShot (Ziko, Dolz, Granger and Ben Ayed, 2020)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from metamargin.methods._fitting import to_prototypes
from metamargin.methods._head import Head
from metamargin.methods.base import Setup, class_means
from metamargin.methods.bd_cspn import rectified, shifted_onto

#: The factor on the cosines that weight a prototype's members.
TEMPERATURE = 10


class LaplacianShot(Head):
    """A query is drawn to the nearest rectified prototype, and to its neighbours' labels.

    `neighbours` leaves out the query itself, which the authors count as one of their three.
    `rectification` is their "own", or "easyfsl"'s, which is a plain form of BD-CSPN's.
    """

    title = "LaplacianShot"
    transductive = True
    options = {
        "features": {"enum": ["raw", "unit", "centred"]},
        "steps": {"type": "integer", "minimum": 0, "maximum": 100000},
        "neighbours": {"type": "integer", "minimum": 0},
        "weight": {"type": "number", "minimum": 0, "maximum": 1000000},
        "score_shifted": {"type": "boolean"},
        "rectification": {"enum": ["own", "easyfsl"]},
    }

    def __init__(
        self,
        setup: Setup,
        features: str = "centred",
        steps: int = 20,
        neighbours: int = 2,
        weight: float = 0.5,
        score_shifted: bool = True,
        rectification: str = "own",
    ) -> None:
        super().__init__(setup, features)
        self.steps, self.neighbours, self.weight = steps, neighbours, weight
        self.score_shifted, self.rectification = score_shifted, rectification

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = self.prepared(support, queries)
        shifted, count = shifted_onto(support, queries), queries.shape[1]
        if self.rectification == "own":
            prototypes = _prototypes(support, labels, shifted)
        else:
            prototypes = rectified(support, labels, shifted, temperature=1, keep=count)
        queries = shifted if self.score_shifted else queries

        nearness = to_prototypes(queries, queries, "squared").detach()
        nearness.diagonal(dim1=1, dim2=2).fill_(-torch.inf)
        nearest = nearness.topk(min(self.neighbours, count - 1)).indices
        affinity = torch.zeros_like(nearness).scatter_(2, nearest, self.weight)

        scores = own = 2 * to_prototypes(queries, prototypes, "squared")
        for _ in range(self.steps):
            scores = own + affinity @ scores.softmax(2)
        return scores


def _prototypes(support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
    """Average the images predicted as each class, each scaled by the probability of that class.

    The support is predicted too. A class that gets no image keeps its support's mean.
    """
    both, means = torch.cat([support, queries], dim=1), class_means(support, labels)
    probabilities = (TEMPERATURE * to_prototypes(both, means, "cosine")).softmax(2)
    members = F.one_hot(probabilities.argmax(2), labels.shape[1])
    counts = members.sum(1)[:, :, None]
    return torch.where(counts > 0, (members * probabilities).mT @ both / counts.clamp(min=1), means)
