"""The one interface through which every method is trained, evaluated and used."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from metamargin import kernels
from metamargin.backbones.conv4 import Conv4
from metamargin.backbones.texts import Texts
from metamargin.errors import UserError
from metamargin.losses import Loss, cross_entropy


@dataclass(frozen=True)
class Setup:
    """What a run gives its method, besides options."""

    image_size: int
    #: The classes told apart in training: the way, or all of them if the method pre-trains.
    outputs: int
    loss: Loss
    precision: str = "float32"
    #: Builds a backbone in place of the method's own, given whether maps are needed.
    backbone: Callable[[bool], nn.Module] | None = None
    frozen: bool = False
    #: The shape of the backbone's features, if it is known without running the backbone.
    shape: tuple[int, ...] | None = None


class Method(nn.Module, ABC):
    """Maps a support set and queries to scores. It keeps nothing from one episode to the next.

    Besides the attributes below, a subclass declares those of `catalogue.MethodInfo`.
    """

    #: Whether a query's scores depend on the other queries.
    transductive = False
    #: Whether `score` changes the backbone, so that no feature can be computed ahead of it.
    adapts_backbone = False
    #: How many episodes evaluation gives `score` at once.
    episodes_at_once = 20
    #: The smallest side of the maps that it compares region by region; 0 if it takes vectors.
    smallest_map = 0
    #: Whether training normalises support and queries apart.
    separate_batches = False
    #: Whether `score` reads `texts`. It is then given one episode at a time.
    uses_text = False
    #: The text features of that episode's classes, in the order of the labels.
    texts: Texts
    #: Its time and memory, in the terms of `planning/cost.py`.
    cost: dict[str, float]

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.loss, self.precision, self.frozen = setup.loss, setup.precision, setup.frozen
        #: Trains it in place of `loss`, where the run's loss needs more than the scores.
        self.criterion: Any = None
        if setup.backbone is None:
            self.backbone = self.own_backbone()
        else:
            self.backbone = setup.backbone(self.smallest_map > 0)
        #: Of one image's features: (width,) or (channels, side, side).
        self.shape = setup.shape or _output_shape(self.backbone, setup.image_size)
        if self.smallest_map and (len(self.shape) != 3 or min(self.shape[1:]) < self.smallest_map):
            raise UserError(
                f"{type(self).__name__} compares maps of at least {self.smallest_map} regions a "
                f"side, and the backbone gives features of shape {self.shape}. Raise "
                "`image_size`, or choose other `backbones`."
            )
        if setup.backbone and len(self.shape) == 3 and not self.smallest_map:
            self.backbone = nn.Sequential(self.backbone, nn.AdaptiveAvgPool2d(1), nn.Flatten())
            self.shape = self.shape[:1]
        self.width = math.prod(self.shape)
        if self.frozen:
            self.backbone.requires_grad_(False)
        self.train()

    def own_backbone(self) -> nn.Module:
        """Build the backbone that `conv4` stands for."""
        return Conv4()

    @abstractmethod
    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        """Return class scores of shape (episodes, n_queries, way).

        `support` is (episodes, n_support, ...) and `queries` (episodes, n_queries, ...), both
        from `embed`. `labels` is one-hot, (n_support, way), and holds for every episode. The
        queries' order says nothing of their classes.
        """

    def embed(self, images: Tensor) -> Tensor:
        """Return the features of normalised images (n, 3, size, size). Evaluation caches them."""
        with self.reduced_precision(images):
            features = self.backbone(images).to(images.dtype)
        return features if self.smallest_map else features.flatten(1)

    def classify(self, images: Tensor) -> Tensor:
        """Return the scores (n, outputs) of the training classes, if the method pre-trains."""
        raise UserError(f"{type(self).__name__} pre-trains, so it must define `classify(images)`.")

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        """Return scores (n_queries, way) in one episode, whose `images` begin with its support."""
        halves = [len(labels), len(images) - len(labels)]
        if self.separate_batches:
            support, queries = map(self.embed, images.split(halves))
        else:
            support, queries = self.embed(images).split(halves)
        return self.score(support[None], labels, queries[None])[0]

    def episodes_together(self, support_images: int, like: Tensor) -> int:
        """Return how many of an update's episodes `score` takes at once.

        If 1, training calls `forward`. `like` has the device and type of the images.
        """
        return 1

    def train(self, mode: bool = True) -> Self:
        """Set the mode, but keep a frozen backbone in evaluation mode."""
        super().train(mode)
        if self.frozen:
            self.backbone.eval()
        return self

    def reduced_precision(self, like: Tensor) -> AbstractContextManager[object]:
        """Enter the run's precision, for heavy layers. Distances and losses stay outside it."""
        if self.precision != "bfloat16":
            return nullcontext()
        return torch.autocast(like.device.type, torch.bfloat16, cache_enabled=False)

    def fitting_loss(self, option: str) -> Loss:
        """Return the loss for fitting to a support set: the run's if "same", else cross-entropy."""
        return self.loss if option == "same" else cross_entropy


def class_means(support: Tensor, labels: Tensor) -> Tensor:
    """Average each class's support: (episodes, n_support, ...) to (episodes, way, ...)."""
    return torch.einsum("sk,es...->ek...", labels / labels.sum(0), support)


def unit(features: Tensor) -> Tensor:
    """Scale to length 1, but for the 1e-5 that the reference code adds to each norm."""
    return features / (features.norm(dim=-1, keepdim=True) + 1e-5)


def check_outputs(title: str, head: nn.Linear, way: int) -> None:
    """Refuse more classes than a method's linear head has outputs."""
    if way > head.out_features:
        raise UserError(
            f"This {title} model has {head.out_features} outputs, too few for {way} classes. "
            f"Train one with `way: {way}`, or use another method."
        )


@torch.no_grad()
def _output_shape(backbone: nn.Module, image_size: int) -> tuple[int, ...]:
    with kernels.using(kernels.PYTORCH):  # a job on a GPU needs no C compiler
        return tuple(backbone.eval()(torch.zeros(2, 3, image_size, image_size)).shape[1:])
