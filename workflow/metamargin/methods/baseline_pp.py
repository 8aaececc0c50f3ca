"""Baseline++ (Chen, Liu, Kira, Wang and Huang, 2019)."""

from functools import partial

from torch import Tensor, nn

from metamargin.methods._fitting import fit_by_sgd, random_start
from metamargin.methods.base import Method, Setup, unit


class BaselinePP(Method):
    """An ordinary classifier of the training classes, whose head is replaced in each episode."""

    title = "Baseline++"
    cost = {"time": 1.1, "memory": 1}
    pretrains = adapts = True
    options = {
        "head_loss": {"enum": ["same", "cross_entropy"]},
        "scale": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000},
    }
    evaluation_options = hashed_options = ("head_loss",)
    episodes_at_once = 300

    def __init__(self, setup: Setup, head_loss: str = "same", scale: float | None = None) -> None:
        super().__init__(setup)
        self.head_loss, self.scale = self.fitting_loss(head_loss), scale
        self.direction = nn.Linear(self.width, setup.outputs, bias=False).weight
        self.length = nn.Parameter(self.direction.detach().norm(dim=1, keepdim=True))

    def classify(self, images: Tensor) -> Tensor:
        """Return the scores of the training classes, for pre-training."""
        return head_scores(unit(self.embed(images)), self.direction, self.length, self.scale)

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = unit(support), unit(queries)
        direction, orders = random_start(support, labels)
        start = (direction, direction.norm(dim=1, keepdim=True))
        scores_of = partial(head_scores, scale=self.scale)
        head = fit_by_sgd(support, labels.argmax(1), start, orders, self.head_loss, scores_of)
        return scores_of(queries, *head)


def head_scores(
    features: Tensor, direction: Tensor, length: Tensor, scale: float | None = None
) -> Tensor:
    """Return a cosine, times a scale and each class's learned length. `features` are `unit`."""
    factor = scale or (10 if direction.shape[-2] > 200 else 2)
    return (features @ direction.mT) * (factor * length / direction.norm(dim=-1, keepdim=True)).mT
