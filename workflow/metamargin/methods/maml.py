"""Model-agnostic meta-learning (Finn, Abbeel and Levine, 2017)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call, replace_all_batch_norm_modules_

from metamargin import kernels
from metamargin.backbones.conv4 import Conv4
from metamargin.methods.base import Method, Setup, check_outputs

INNER_STEPS = 5
INNER_RATE = 0.01
#: Episodes are adapted together up to this many pixels of support: four 5-way 5-shot ones.
SUPPORT_PIXELS = 100 * 84**2

Weights = dict[str, Tensor]


class Maml(Method):
    """Every weight takes a few gradient steps on the support set before it scores the queries.

    Batch normalisation always uses the batch at hand, so the queries are scored as a whole.
    """

    title = "MAML"
    episodes_per_update = 4
    fixed_way = adapts = adapts_backbone = transductive = True
    options = {
        "inner_loss": {"enum": ["same", "cross_entropy"]},
        "first_order": {"type": "boolean"},
    }
    hashed_options = ("inner_loss", "first_order")
    cost = {"time": 6, "memory": 2, "feature_kb": 0, "support_together": 100}
    episodes_at_once = 1

    def __init__(self, setup: Setup, inner_loss: str = "same", first_order: bool = False) -> None:
        super().__init__(setup)
        self.inner_loss, self.first_order = self.fitting_loss(inner_loss), first_order
        self.image_size = setup.image_size
        if not self.frozen:
            replace_all_batch_norm_modules_(self.backbone)
        self.head = nn.Linear(self.width, setup.outputs)
        nn.init.zeros_(self.head.bias)

    def own_backbone(self) -> nn.Module:
        return Conv4(momentum=None)

    def embed(self, images: Tensor) -> Tensor:
        """Return the images: nothing can be computed ahead, since the backbone itself adapts."""
        return images

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        way = labels.shape[1]
        check_outputs(self.title, self.head, way)
        start: Weights = {
            name: weight for name, weight in self.named_parameters() if weight.requires_grad
        }
        with torch.enable_grad():
            start |= {name: start[name][:way] for name in ("head.weight", "head.bias")}
        together = self.episodes_together(len(labels), support)
        scores = [
            self._classify(self._adapt(start, examples, labels.argmax(1)), self._inputs(images))
            for examples, images in zip(
                support.split(together), queries.split(together), strict=True
            )
        ]
        return torch.cat(scores)

    def episodes_together(self, support_images: int, like: Tensor) -> int:
        """Return how many episodes share their kernels on a GPU. Each keeps its own statistics."""
        if like.is_cpu or not self._takes_patches(like):
            return 1
        return max(1, SUPPORT_PIXELS // (support_images * self.image_size**2))

    def inner_loop(self, names: Sequence[str]) -> tuple[int, float, Sequence[str]]:
        """Return the number of inner steps, their rate, and which of the named weights move."""
        return INNER_STEPS, INNER_RATE, names

    def _adapt(self, start: Weights, images: Tensor, labels: Tensor) -> Weights:
        """Return weights that have each episode's copy, one after another along the first axis."""
        second_order = torch.is_grad_enabled() and not self.first_order
        episodes, inputs = len(images), self._inputs(images)
        labels = labels.repeat(episodes)
        steps, rate, names = self.inner_loop([*start])
        with torch.enable_grad():
            weights = {name: torch.cat([weight] * episodes) for name, weight in start.items()}
            for _ in range(steps):
                # A loss is a mean over examples, and each episode descends its own.
                loss = self.inner_loss(self._classify(weights, inputs).flatten(0, 1), labels)
                moving = [weights[name] for name in names]
                grads = torch.autograd.grad(loss, moving, create_graph=second_order)
                weights |= zip(names, _descend(moving, grads, rate * episodes), strict=True)
        return weights

    def _takes_patches(self, like: Tensor) -> bool:
        with self.reduced_precision(like):
            route = kernels.route_of(like)
        return isinstance(self.backbone, Conv4) and not self.frozen and route.takes_patches

    def _inputs(self, images: Tensor) -> Tensor | kernels.Patches:
        """Return what the backbone reads of (episodes, n, 3, h, w) images, at every inner step."""
        return kernels.patches_of(images, padding=1) if self._takes_patches(images) else images[0]

    def _classify(self, weights: Weights, inputs: Tensor | kernels.Patches) -> Tensor:
        """Return scores (episodes, n, way)."""
        prefix = "backbone."
        backbone = {
            key.removeprefix(prefix): weights[key] for key in weights if key.startswith(prefix)
        }
        weight, bias = weights["head.weight"], weights["head.bias"]
        with self.reduced_precision(weight):
            features = functional_call(self.backbone, backbone, (inputs,)).to(weight.dtype)
        features = features.reshape(len(features), -1, self.width).transpose(0, 1)
        episodes = len(features)
        return torch.baddbmm(
            bias.view(episodes, 1, -1), features, weight.view(episodes, -1, self.width).mT
        )


def _descend(weights: Sequence[Tensor], grads: Sequence[Tensor], rate: float) -> list[Tensor]:
    """Take a gradient step: on Triton's route, where launches count, for all weights at once."""
    if kernels.route_of(weights[0]) is not kernels.TRITON:
        return [weight.sub(grad, alpha=rate) for weight, grad in zip(weights, grads, strict=True)]
    flat, flat_grad = (torch.cat([part.flatten() for part in parts]) for parts in (weights, grads))
    parts = flat.sub(flat_grad, alpha=rate).split([weight.numel() for weight in weights])
    return [part.view_as(weight) for part, weight in zip(parts, weights, strict=True)]
