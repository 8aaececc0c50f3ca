"""One method's head on the backbone that another has trained."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from metamargin.catalogue import METHODS
from metamargin.errors import UserError
from metamargin.losses import cross_entropy
from metamargin.methods.base import Method, Setup
from metamargin.models import plugins
from metamargin.models.checks import Checks
from metamargin.run import Run


class _Features(nn.Module):
    """A trained method's features. The head averages them, if they are maps."""

    def __init__(self, trained: Method) -> None:
        super().__init__()
        self.trained = trained

    def forward(self, images: Tensor) -> Tensor:
        return self.trained.embed(images)


class _FeaturesOnDemand(nn.Module):
    """The same, from a method that is opened only once an image must be embedded."""

    def __init__(self, open_trained: Callable[[], Method]) -> None:
        super().__init__()
        self.open_trained = open_trained

    def forward(self, images: Tensor) -> Tensor:
        return self.open_trained().embed(images)


def class_of(run: Run, name: str, plugin: str | None = None) -> type[Method]:
    """Return the class of a built-in method, or of a plug-in with its calls checked."""
    if not plugin:
        return plugins.method_in(import_module(METHODS[name].module))
    checks = Checks(replace(run, method=name, plugins={"method": plugin}), 0)
    with checks.blame():
        return checks.method(plugins.load("method", plugin))


def on_backbone(
    kind: type[Method], options: Mapping[str, Any], trained: Method, run: Run
) -> Method:
    """Return a method that has no weights of its own, on the backbone that `run` has trained."""
    if trained.adapts_backbone:
        raise UserError(
            f"{run.info.title} changes its backbone in each episode, so it has no features for "
            "another method to score. Leave out the method."
        )

    def backbone(maps: bool) -> nn.Module:
        return trained.backbone if maps else _Features(trained)

    setup = Setup(run.image_size, run.way or 5, trained.loss, trained.precision, backbone)
    return construct(kind, setup, options, run.seed).eval()


def on_features(
    kind: type[Method],
    options: Mapping[str, Any],
    open_trained: Callable[[], Method],
    run: Run,
    precision: str,
    shape: tuple[int, ...],
) -> Method:
    """Do as `on_backbone`, for a run with cross-entropy whose features have a known `shape`."""
    backbone = _FeaturesOnDemand(open_trained)
    setup = Setup(run.image_size, run.way or 5, cross_entropy, precision, lambda _: backbone)
    return construct(kind, replace(setup, shape=shape), options, run.seed).eval()


def construct(kind: type[Method], setup: Setup, options: Mapping[str, Any], seed: int) -> Method:
    """Build a method whose random weights depend on `seed` alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return kind(setup, **options)
