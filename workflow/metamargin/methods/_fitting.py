"""Fitting a head to each of many episodes at once."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from metamargin.losses import Loss

# Chen et al.'s SGD, with PyTorch's meaning of each term.
PASSES = 100
BATCH_SIZE = 4
RATE, MOMENTUM, DAMPENING, WEIGHT_DECAY = 0.01, 0.9, 0.9, 0.001


def random_start(support: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return a linear layer's first weights (way, width), and the examples' order in each pass.

    Every episode gets the same draw, so that its scores do not depend on its neighbours.
    """
    random, width = np.random.RandomState(0), support.shape[2]
    start = torch.tensor(random.uniform(-1, 1, (labels.shape[1], width)) / width**0.5)
    orders = torch.tensor(np.array([random.permutation(len(labels)) for _ in range(PASSES)]))
    return start.to(support), orders.to(support.device)


def fit_by_sgd(
    support: Tensor,
    labels: Tensor,
    start: tuple[Tensor, Tensor],
    orders: Iterable[Tensor],
    loss: Loss,
    scores_of: Callable[[Tensor, Tensor, Tensor], Tensor],
) -> tuple[Tensor, Tensor]:
    """Fit heads that have a vector and a number for each class, all from one `start`.

    SGD never leaves the span of the support features and the starting vectors. So it runs
    in an orthonormal basis of that span: 30 dimensions for 5 ways and 5 shots, not 1,600.
    """
    episodes, examples = support.shape[:2]
    vectors, numbers = (part.expand(episodes, -1, -1) for part in start)
    basis, coordinates = torch.linalg.qr(torch.cat([support.detach(), vectors], dim=1).mT)
    support, vectors = coordinates.mT[:, :examples], coordinates.mT[:, examples:]
    head = torch.cat([vectors, numbers], dim=2).requires_grad_()

    velocity = None
    for order in orders:
        for rows in order.split(BATCH_SIZE):
            with torch.enable_grad():
                scores = scores_of(support[:, rows], *head.split([basis.shape[2], 1], dim=2))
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


def similarities(dots: Tensor, prototypes: Tensor, features: Tensor, distance: str) -> Tensor:
    """Return (episodes, way, n) scores from dot products and both sides' squared lengths."""
    if distance == "cosine":
        return dots * prototypes.clamp(min=1e-24).rsqrt() * features.clamp(min=1e-24).rsqrt()
    squares = prototypes + features - 2 * dots
    return -squares / 2 if distance == "squared" else -squares.clamp(min=1e-12).sqrt()


def fit_by_adam(
    start: Tensor,
    features: Tensor,
    objective: Callable[[Tensor], Tensor],
    distance: str,
    steps: int,
    learning_rate: float,
) -> Tensor:
    """Move prototypes (episodes, way, width) to minimise each episode's `objective`.

    That takes their similarities to `features`, (episodes, way, n). Autograd sees only those few
    numbers: the wide products are done by hand, without its temporary copies.
    """
    prototypes, features = start.detach().clone(), features.detach()
    prototypes.grad, lengths = torch.empty_like(prototypes), features.square().sum(2)[:, None]
    optimiser = torch.optim.Adam([prototypes], learning_rate, fused=True)
    for _ in range(steps):
        dots = (prototypes @ features.mT).requires_grad_()
        squares = prototypes.norm(dim=2, keepdim=True).square().requires_grad_()
        with torch.enable_grad():
            total = objective(similarities(dots, squares, lengths, distance)).sum()
            by_dots, by_squares = torch.autograd.grad(total, [dots, squares])
        torch.bmm(by_dots, features, out=prototypes.grad).addcmul_(prototypes, by_squares, value=2)
        optimiser.step()
    return prototypes


def to_prototypes(features: Tensor, prototypes: Tensor, distance: str) -> Tensor:
    """Return scores (episodes, n, way): a cosine, minus a distance, or minus half its square."""
    lengths = prototypes.square().sum(2)[:, :, None], features.square().sum(2)[:, None]
    return similarities(prototypes @ features.mT, *lengths, distance).mT


def support_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return each episode's mean cross-entropy, of logits (episodes, way, n_support)."""
    return -(F.log_softmax(logits, 1) * labels.T).sum((1, 2)) / len(labels)


def entropy(log_probabilities: Tensor) -> Tensor:
    """Return each episode's mean entropy, of log-probabilities (episodes, way, n)."""
    return -(log_probabilities.exp() * log_probabilities).sum(1).mean(1)
