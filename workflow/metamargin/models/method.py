"""The one interface through which every method is trained, evaluated and used."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from metamargin.losses import Loss, cross_entropy


@dataclass(frozen=True)
class Setup:
    image_size: int
    #: The classes told apart in training: the way, or all of them if the method pre-trains.
    outputs: int
    loss: Loss
    precision: str = "float32"


class Method(nn.Module, ABC):
    """Maps a support set and queries to scores. It keeps nothing from one episode to the next."""

    #: Whether a query's scores depend on the other queries.
    transductive = False
    #: How many episodes evaluation gives `score` at once.
    episodes_at_once = 20

    backbone: nn.Module

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.loss, self.precision = setup.loss, setup.precision

    @abstractmethod
    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        """Class scores of shape (episodes, n_queries, way).

        `support` is (episodes, n_support, ...) and `queries` (episodes, n_queries, ...), both
        from `embed`. `labels` is one-hot, (n_support, way), and holds for every episode.
        """

    def embed(self, images: Tensor) -> Tensor:
        """Features of normalised images (n, 3, size, size). Evaluation computes them once."""
        with self.reduced_precision(images):
            return self.backbone(images).to(images.dtype)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        """Scores (n_queries, way) in one episode, whose `images` are support and then queries."""
        features = self.embed(images)[None]
        return self.score(features[:, : len(labels)], labels, features[:, len(labels) :])[0]

    def reduced_precision(self, like: Tensor) -> AbstractContextManager[object]:
        """The run's precision, for the heavy layers. Distances and losses stay outside it."""
        if self.precision != "bfloat16":
            return nullcontext()
        return torch.autocast(like.device.type, torch.bfloat16, cache_enabled=False)

    def fitting_loss(self, option: str) -> Loss:
        """The loss for fitting to a support set, on which the paper is silent."""
        return self.loss if option == "same" else cross_entropy


def class_means(support: Tensor, labels: Tensor) -> Tensor:
    """(episodes, n_support, ...) to (episodes, way, ...)."""
    return torch.einsum("sk,es...->ek...", labels / labels.sum(0), support)
