"""Baseline (Chen, Liu, Kira, Wang and Huang, 2019)."""

from torch import Tensor, nn

from metamargin.methods._fitting import fit_by_sgd, random_start
from metamargin.methods.base import Method, Setup


class Baseline(Method):
    """A linear classifier of the training classes. Each episode fits a new linear head."""

    title = "Baseline"
    cost = {"time": 1.1, "memory": 1}
    pretrains = validates = adapts = True
    options = {"head_loss": {"enum": ["same", "cross_entropy"]}}
    evaluation_options = ("head_loss",)
    episodes_at_once = 300

    def __init__(self, setup: Setup, head_loss: str = "same") -> None:
        super().__init__(setup)
        self.head_loss = self.fitting_loss(head_loss)
        self.classifier = nn.Linear(self.width, setup.outputs)

    def classify(self, images: Tensor) -> Tensor:
        """Return the scores of the training classes, for pre-training."""
        return self.classifier(self.embed(images))

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        weight, orders = random_start(support, labels)
        start = (weight, weight.new_zeros(len(weight), 1))
        head = fit_by_sgd(support, labels.argmax(1), start, orders, self.head_loss, _linear)
        return _linear(queries, *head)


def _linear(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return features @ weight.mT + bias.mT
