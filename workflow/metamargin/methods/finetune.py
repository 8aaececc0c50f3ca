"""Fine-tuning a cosine classifier that starts at the class means, as easyfsl does.

It is no paper's method, and its defaults were chosen on validation classes.
"""

from torch import Tensor

from metamargin.methods._fitting import fit_by_adam, support_loss, to_prototypes
from metamargin.methods._head import Head
from metamargin.methods.base import Setup, class_means


class Finetune(Head):
    """Adam moves each class's prototype to lower the support's cross-entropy."""

    title = "Fine-tuned prototypes"
    options = {
        "features": {"enum": ["raw", "unit", "centred"]},
        "steps": {"type": "integer", "minimum": 0, "maximum": 100000},
        "learning_rate": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000},
        "temperature": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000},
    }

    def __init__(
        self,
        setup: Setup,
        features: str = "centred",
        steps: int = 100,
        learning_rate: float = 1e-4,
        temperature: float = 10.0,
    ) -> None:
        super().__init__(setup, features)
        self.steps, self.learning_rate, self.temperature = steps, learning_rate, temperature

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        def objective(cosines: Tensor) -> Tensor:
            return support_loss(self.temperature * cosines, labels)

        support, queries = self.prepared(support, queries)
        start = class_means(support, labels)
        fitted = fit_by_adam(start, support, objective, "cosine", self.steps, self.learning_rate)
        return self.temperature * to_prototypes(queries, fitted, "cosine")
