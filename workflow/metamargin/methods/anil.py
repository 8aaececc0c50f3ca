"""ANIL: almost no inner loop (Raghu, Raghu, Bengio and Vinyals, 2020)."""

import torch
from torch import Tensor, nn

from metamargin.methods.base import Method, Setup, check_outputs


class Anil(Method):
    """MAML whose inner steps move only the linear head, so each image is embedded once."""

    title = "ANIL"
    episodes_per_update = 4
    fixed_way = adapts = True
    options = {
        "inner_loss": {"enum": ["same", "cross_entropy"]},
        "inner_rate": {"type": "number", "exclusiveMinimum": 0},
        "steps": {"type": "integer", "minimum": 1},
        "test_steps": {"type": "integer", "minimum": 1},
    }
    cost = {"time": 1, "memory": 1}
    episodes_at_once = 100

    def __init__(
        self,
        setup: Setup,
        inner_loss: str = "same",
        inner_rate: float = 0.01,
        steps: int = 5,
        test_steps: int = 10,
    ) -> None:
        super().__init__(setup)
        self.inner_loss, self.inner_rate = self.fitting_loss(inner_loss), inner_rate
        self.steps, self.test_steps = steps, test_steps
        self.head = nn.Linear(self.width, setup.outputs)
        nn.init.zeros_(self.head.bias)

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        way = labels.shape[1]
        check_outputs(self.title, self.head, way)
        # A step adds multiples of the support's features to the head, and of 1 to its bias. So
        # only those multiples are kept, and the steps take no product as wide as the features.
        multiples = self._adapt(self.head(support)[..., :way], support @ support.mT + 1, labels)
        return self.head(queries)[..., :way] + (queries @ support.mT + 1) @ multiples

    def _adapt(self, start: Tensor, gram: Tensor, labels: Tensor) -> Tensor:
        """Return the multiples (episodes, n_support, way), given the support's first scores."""
        second_order, episodes = torch.is_grad_enabled(), len(start)
        classes, multiples = labels.argmax(1).repeat(episodes), torch.zeros_like(start)
        for _ in range(self.steps if self.training else self.test_steps):
            scores = torch.baddbmm(start, gram, multiples).requires_grad_()
            with torch.enable_grad():
                # A loss is a mean over examples, and each episode descends its own.
                loss = episodes * self.inner_loss(scores.flatten(0, 1), classes)
            (grad,) = torch.autograd.grad(loss, scores, create_graph=second_order)
            multiples = multiples - self.inner_rate * grad
        return multiples
