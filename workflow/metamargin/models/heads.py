"""One method's head on the backbone that another has trained."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from metamargin.catalogue import METHODS
from metamargin.errors import UserError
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
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(run.seed)
        return kind(setup, **options).eval()
