"""Baseline++ (Chen, Liu, Kira, Wang and Huang, 2019)."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from metamargin.losses import Loss
from metamargin.methods.base import Method, Setup, unit

# How each episode's head is fitted: by SGD, with PyTorch's meaning of each term.
PASSES = 100
BATCH_SIZE = 4
RATE, MOMENTUM, DAMPENING, WEIGHT_DECAY = 0.01, 0.9, 0.9, 0.001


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
        # Every episode gets the same draw, so that its scores do not depend on its neighbours.
        random = np.random.RandomState(0)
        width = support.shape[2]
        start = torch.tensor(random.uniform(-1, 1, (labels.shape[1], width)) / width**0.5)
        start = start.to(support)
        orders = torch.tensor(np.array([random.permutation(len(labels)) for _ in range(PASSES)]))
        head = fit_heads(
            support,
            labels.argmax(1),
            (start, start.norm(dim=1, keepdim=True)),
            orders.to(support.device),
            self.head_loss,
            self.scale,
        )
        return head_scores(queries, *head, self.scale)


def head_scores(
    features: Tensor, direction: Tensor, length: Tensor, scale: float | None = None
) -> Tensor:
    """Return a cosine, times a scale and each class's learned length. `features` are `unit`."""
    factor = scale or (10 if direction.shape[-2] > 200 else 2)
    return (features @ direction.mT) * (factor * length / direction.norm(dim=-1, keepdim=True)).mT


def fit_heads(
    support: Tensor,
    labels: Tensor,
    start: tuple[Tensor, Tensor],
    orders: Iterable[Tensor],
    loss: Loss,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Fit every episode's head at once, from one `start` of (direction, length).

    SGD never leaves the span of the support features and the starting directions. So it runs
    in an orthonormal basis of that span: 30 dimensions for 5 ways and 5 shots, not 1,600.
    """
    episodes, examples = support.shape[:2]
    direction, length = (each.expand(episodes, -1, -1) for each in start)
    basis, coordinates = torch.linalg.qr(torch.cat([support.detach(), direction], dim=1).mT)
    support, direction = coordinates.mT[:, :examples], coordinates.mT[:, examples:]

    head = torch.cat([direction, length], dim=2).requires_grad_()
    velocity = None
    for order in orders:
        for rows in order.split(BATCH_SIZE):
            with torch.enable_grad():
                direction, length = head.split([basis.shape[2], 1], dim=2)
                scores = head_scores(support[:, rows], direction, length, scale)
                total = episodes * loss(scores.flatten(0, 1), labels[rows].repeat(episodes))
                (grad,) = torch.autograd.grad(total, head)
            with torch.no_grad():
                grad.add_(head, alpha=WEIGHT_DECAY)
                if velocity is None:
                    velocity = grad
                else:
                    velocity.mul_(MOMENTUM).add_(grad, alpha=1 - DAMPENING)
                head.sub_(velocity, alpha=RATE)
    head = head.detach()
    return head[..., :-1] @ basis.mT, head[..., -1:]
