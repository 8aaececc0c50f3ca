"""Model-agnostic meta-learning (Finn, Abbeel and Levine, 2017)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from metamargin.models.backbones import Conv4
from metamargin.models.method import Method, Setup

INNER_STEPS = 5
INNER_RATE = 0.01

Weights = dict[str, Tensor]


class Maml(Method):
    """Every weight takes a few gradient steps on the support set before it scores the queries.

    Batch normalisation always uses the batch at hand, so the queries are scored as a whole.
    """

    transductive = True
    episodes_at_once = 1

    def __init__(self, setup: Setup, inner_loss: str = "same", first_order: bool = False) -> None:
        super().__init__(setup)
        self.inner_loss, self.first_order = self.fitting_loss(inner_loss), first_order
        self.backbone = backbone = Conv4(setup.image_size, momentum=None)
        self.head = nn.Linear(backbone.features, setup.outputs)
        nn.init.zeros_(self.head.bias)

    def embed(self, images: Tensor) -> Tensor:
        """Nothing can be computed ahead of the episode, since the backbone itself adapts."""
        return images

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        scores = [
            self._classify(self._adapt(examples, labels.argmax(1)), images)
            for examples, images in zip(support, queries, strict=True)
        ]
        return torch.stack(scores)

    def _adapt(self, images: Tensor, labels: Tensor) -> Weights:
        second_order = torch.is_grad_enabled() and not self.first_order
        weights: Weights = dict(self.named_parameters())
        with torch.enable_grad():
            for _ in range(INNER_STEPS):
                loss = self.inner_loss(self._classify(weights, images), labels)
                slopes = torch.autograd.grad(loss, [*weights.values()], create_graph=second_order)
                weights = {
                    name: weight.sub(slope, alpha=INNER_RATE)
                    for (name, weight), slope in zip(weights.items(), slopes, strict=True)
                }
        return weights

    def _classify(self, weights: Weights, images: Tensor) -> Tensor:
        backbone = {
            name: weights[f"backbone.{name}"] for name, _ in self.backbone.named_parameters()
        }
        with self.reduced_precision(images):
            features = functional_call(self.backbone, backbone, images).to(images.dtype)
        return F.linear(features.flatten(1), weights["head.weight"], weights["head.bias"])
