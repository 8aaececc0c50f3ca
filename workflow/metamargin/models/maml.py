"""Model-agnostic meta-learning (Finn, Abbeel and Levine, 2017)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call, replace_all_batch_norm_modules_

from metamargin.errors import UserError
from metamargin.models.conv4 import Conv4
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
        if not self.frozen:
            replace_all_batch_norm_modules_(self.backbone)
        self.head = nn.Linear(self.width, setup.outputs)
        nn.init.zeros_(self.head.bias)

    def own_backbone(self) -> nn.Module:
        return Conv4(momentum=None)

    def embed(self, images: Tensor) -> Tensor:
        """Nothing can be computed ahead of the episode, since the backbone itself adapts."""
        return images

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        way = labels.shape[1]
        if way > self.head.out_features:
            raise UserError(
                f"This MAML model has {self.head.out_features} outputs, too few for {way} classes. "
                f"Train one with `way: {way}`, or use another method."
            )
        start: Weights = {
            name: each for name, each in self.named_parameters() if each.requires_grad
        }
        with torch.enable_grad():
            start |= {name: start[name][:way] for name in ("head.weight", "head.bias")}
        scores = [
            self._classify(self._adapt(start, examples, labels.argmax(1)), images)
            for examples, images in zip(support, queries, strict=True)
        ]
        return torch.stack(scores)

    def _adapt(self, weights: Weights, images: Tensor, labels: Tensor) -> Weights:
        second_order = torch.is_grad_enabled() and not self.first_order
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
        prefix = "backbone."
        backbone = {
            key.removeprefix(prefix): weights[key] for key in weights if key.startswith(prefix)
        }
        with self.reduced_precision(images):
            features = functional_call(self.backbone, backbone, images).to(images.dtype)
        return F.linear(features.flatten(1), weights["head.weight"], weights["head.bias"])
