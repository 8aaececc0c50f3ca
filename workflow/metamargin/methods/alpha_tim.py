"""α-TIM, for queries of unbalanced classes (Veilleux et al., 2021)."""

import torch
from torch import Tensor

from metamargin.methods._fitting import fit_by_adam, support_loss, to_prototypes
from metamargin.methods._head import Head
from metamargin.methods.base import Setup, class_means


class AlphaTim(Head):
    """TIM with Tsallis's α-entropies, which pull the classes' shares less towards being equal."""

    title = "α-TIM"
    transductive = True
    options = {
        "features": {"enum": ["raw", "unit", "centred"]},
        "steps": {"type": "integer", "minimum": 0, "maximum": 100000},
        "learning_rate": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000},
        "temperature": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000},
        "alpha": {"type": "number", "exclusiveMinimum": 1, "maximum": 1000},
    }

    def __init__(
        self,
        setup: Setup,
        features: str = "unit",
        steps: int = 1000,
        learning_rate: float = 1e-4,
        temperature: float = 15.0,
        alpha: float | None = None,
    ) -> None:
        super().__init__(setup, features)
        self.steps, self.learning_rate = steps, learning_rate
        self.temperature, self.alpha = temperature, alpha

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        alpha = self.alpha or _usual_alpha(shot=len(labels) // labels.shape[1])

        def entropy(probabilities: Tensor) -> Tensor:
            return ((1 - probabilities.pow(alpha).sum(1)) / (alpha - 1)).mean(1)

        def objective(nearness: Tensor) -> Tensor:
            known, unknown = (self.temperature * nearness).tensor_split([len(labels)], dim=2)
            predicted = unknown.softmax(1)
            information = entropy(predicted.mean(2, keepdim=True)) - entropy(predicted)
            return support_loss(known, labels) - information

        support, queries = self.prepared(support, queries)
        start, both = class_means(support, labels), torch.cat([support, queries], dim=1)
        fitted = fit_by_adam(start, both, objective, "squared", self.steps, self.learning_rate)
        return self.temperature * to_prototypes(queries, fitted, "squared")


def _usual_alpha(shot: int) -> float:
    """Return the authors' value. They tuned it for one shot, and for five and more."""
    if shot == 1:
        return 2
    return 5 if shot < 5 else 7
