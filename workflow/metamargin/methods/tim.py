"""Transductive information maximisation, by gradient descent (Boudiaf et al., 2020)."""

import torch
from torch import Tensor

from metamargin.methods._fitting import entropy, fit_by_adam, support_loss, to_prototypes
from metamargin.methods._head import Head
from metamargin.methods.base import Setup, class_means


class TIM(Head):
    """Prototypes minimise λ·cross-entropy − H(Y) + α·H(Y | X), with both entropies on the queries.

    H(Y) is greatest when every class has as many queries.
    """

    title = "TIM"
    transductive = assumes_balance = True
    options = {
        "features": {"enum": ["raw", "unit", "centred"]},
        "distance": {"enum": ["squared", "cosine"]},
        "steps": {"type": "integer", "minimum": 0, "maximum": 100000},
        "learning_rate": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000},
        "temperature": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000},
        "support_weight": {"type": "number", "minimum": 0, "maximum": 1000000},
        "alpha": {"type": "number", "minimum": 0, "maximum": 1000000},
    }

    def __init__(
        self,
        setup: Setup,
        features: str = "unit",
        distance: str = "squared",
        steps: int = 1000,
        learning_rate: float = 1e-4,
        temperature: float = 15.0,
        support_weight: float = 0.1,
        alpha: float = 0.1,
    ) -> None:
        super().__init__(setup, features)
        self.distance, self.steps, self.learning_rate = distance, steps, learning_rate
        self.temperature, self.support_weight, self.alpha = temperature, support_weight, alpha

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        def objective(nearness: Tensor) -> Tensor:
            known, unknown = (self.temperature * nearness).tensor_split([len(labels)], dim=2)
            predicted = unknown.log_softmax(1)
            marginal = (predicted.exp().mean(2, keepdim=True) + 1e-12).log()
            information = entropy(marginal) - self.alpha * entropy(predicted)
            return self.support_weight * support_loss(known, labels) - information

        support, queries = self.prepared(support, queries)
        start, both = class_means(support, labels), torch.cat([support, queries], dim=1)
        fitted = fit_by_adam(start, both, objective, self.distance, self.steps, self.learning_rate)
        return self.temperature * to_prototypes(queries, fitted, self.distance)
