"""The head of FEAT (Ye, Hu, Zhan and Sha, 2020), on the same features as the other methods.

The authors' Conv-4 is the backbone `conv4_pooled`.
"""

import torch
from torch import Tensor, nn

from metamargin.methods._fitting import to_prototypes
from metamargin.methods.base import Method, Setup, class_means


class FEAT(Method):
    """Prototypes adapt to one another by self-attention. Queries go to the nearest."""

    title = "FEAT head"
    cost = {"time": 1.6, "memory": 1.1, "head_mb": 40}
    starts_from = "baseline"
    options = {
        "temperature": {"type": "number", "exclusiveMinimum": 0},
        "balance": {"type": "number", "minimum": 0},
        "contrastive_temperature": {"type": "number", "exclusiveMinimum": 0},
    }

    def __init__(
        self,
        setup: Setup,
        temperature: float = 64.0,
        balance: float = 0.1,
        contrastive_temperature: float | None = None,
    ) -> None:
        super().__init__(setup)
        self.temperature, self.balance = temperature, balance
        self.contrastive_temperature = contrastive_temperature or temperature
        self.project = nn.Linear(self.width, 3 * self.width, bias=False)
        self.output = nn.Sequential(nn.Linear(self.width, self.width), nn.Dropout(0.5))
        self.dropout, self.norm = nn.Dropout(0.1), nn.LayerNorm(self.width)

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        return _nearness(queries, self.adapt(class_means(support, labels))) / self.temperature

    def adapt(self, sets: Tensor) -> Tensor:
        """Transform each set of vectors (sets, n, width) by one head of self-attention."""
        queries, keys, values = self.project(sets).chunk(3, dim=2)
        attention = self.dropout((queries @ keys.mT / self.width**0.5).softmax(2))
        return self.norm(sets + self.output(attention @ values))

    def auxiliary_loss(self, features: Tensor, labels: Tensor, way: int) -> Tensor:
        """Return the contrastive term: each image should lie near its own class's adapted mean."""
        by_class = features[torch.argsort(labels, stable=True)].unflatten(0, (way, -1))
        centres = self.adapt(by_class).mean(1)
        scores = _nearness(features[None], centres[None])[0] / self.contrastive_temperature
        return self.balance * self.loss(scores, labels)


def _nearness(features: Tensor, prototypes: Tensor) -> Tensor:
    """Return minus the squared distances, (episodes, n, way)."""
    return 2 * to_prototypes(features, prototypes, "squared")
