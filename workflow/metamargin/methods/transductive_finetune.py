"""Transductive fine-tuning (Dhillon, Chaudhari, Ravichandran and Soatto, 2020), of the head alone.

The paper also moves the backbone, whose features could then not be shared.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from metamargin.methods._fitting import entropy, fit_by_adam, support_loss, to_prototypes
from metamargin.methods._head import Head
from metamargin.methods.base import Setup, class_means


class TransductiveFinetune(Head):
    """A linear head lowers the support's cross-entropy and the entropy of its queries' predictions.

    Without `linear` it is easyfsl's head, which scores by the distance to prototypes.
    """

    title = "Head-only transductive fine-tuning"
    transductive = True
    options = {
        "features": {"enum": ["raw", "unit", "centred"]},
        "steps": {"type": "integer", "minimum": 0, "maximum": 100000},
        "learning_rate": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000},
        "temperature": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000},
        "linear": {"type": "boolean"},
    }

    def __init__(
        self,
        setup: Setup,
        features: str = "unit",
        steps: int = 25,
        learning_rate: float = 5e-5,
        temperature: float = 1.0,
        linear: bool = True,
    ) -> None:
        super().__init__(setup, features)
        self.steps, self.learning_rate, self.temperature = steps, learning_rate, temperature
        self.linear = linear

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        fitted_scores = self._linear_scores if self.linear else self._prototype_scores
        return self.temperature * fitted_scores(support, labels, queries)

    def _linear_scores(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        """Fit the authors' head: a ReLU, a normalisation and a linear layer."""
        if self.features == "unit":
            support, queries = support.relu(), queries.relu()
            means = class_means(support, labels)  # the authors average before they normalise
            support, queries = self.prepared(support, queries)
        else:
            support, queries = self.prepared(support, queries)
            means = class_means(support, labels)
        weight = F.normalize(means, dim=2).detach().requires_grad_()
        bias = torch.zeros_like(weight[:, :, :1], requires_grad=True)
        optimiser = torch.optim.Adam([weight, bias], self.learning_rate, fused=True)

        def logits(features: Tensor) -> Tensor:
            return self.temperature * bias.baddbmm(weight, features.detach().mT)

        def descend(losses: Tensor) -> None:
            optimiser.zero_grad()
            losses.sum().backward()
            optimiser.step()

        with torch.enable_grad():
            for _ in range(self.steps):
                descend(support_loss(logits(support), labels))
                descend(entropy(logits(queries).log_softmax(1)))
        return queries @ weight.detach().mT + bias.detach().mT

    def _prototype_scores(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        def objective(nearness: Tensor) -> Tensor:
            known, unknown = (self.temperature * nearness).tensor_split([len(labels)], dim=2)
            return support_loss(known, labels) + entropy(unknown.log_softmax(1))

        support, queries = self.prepared(support, queries)
        start, both = class_means(support, labels), torch.cat([support, queries], dim=1)
        fitted = fit_by_adam(start, both, objective, "euclidean", self.steps, self.learning_rate)
        return to_prototypes(queries, fitted, "euclidean")
