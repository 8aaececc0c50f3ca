"""Transductive fine-tuning (Dhillon, Chaudhari, Ravichandran and Soatto, 2020), of the head alone.

The paper also moves the backbone, whose features could then not be shared.
"""

import torch
from torch import Tensor

from metamargin.methods._fitting import entropy, fit_by_adam, support_loss, to_prototypes
from metamargin.methods._head import Head
from metamargin.methods.base import Setup, class_means


class TransductiveFinetune(Head):
    """Prototypes lower the support's cross-entropy and the entropy of the queries' predictions."""

    title = "Transductive fine-tuning"
    transductive = True
    options = {
        "features": {"enum": ["raw", "unit", "centred"]},
        "steps": {"type": "integer", "minimum": 0, "maximum": 100000},
        "learning_rate": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000},
        "temperature": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000},
    }

    def __init__(
        self,
        setup: Setup,
        features: str = "raw",
        steps: int = 25,
        learning_rate: float = 5e-5,
        temperature: float = 1.0,
    ) -> None:
        super().__init__(setup, features)
        self.steps, self.learning_rate, self.temperature = steps, learning_rate, temperature

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        def objective(nearness: Tensor) -> Tensor:
            known, unknown = (self.temperature * nearness).tensor_split([len(labels)], dim=2)
            return support_loss(known, labels) + entropy(unknown.log_softmax(1))

        support, queries = self.prepared(support, queries)
        start, both = class_means(support, labels), torch.cat([support, queries], dim=1)
        fitted = fit_by_adam(start, both, objective, "euclidean", self.steps, self.learning_rate)
        return self.temperature * to_prototypes(queries, fitted, "euclidean")
