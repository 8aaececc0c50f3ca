"""From a run's settings to its method."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import nn

from metamargin import losses
from metamargin.backbones import pretrained
from metamargin.catalogue import LOSS_SIZES, loss_info
from metamargin.errors import UserError
from metamargin.methods.base import Method, Setup
from metamargin.models import guards, plugins
from metamargin.models.checks import Checks
from metamargin.models.criterion import Criterion
from metamargin.run import Run


def with_native_size(run: Run) -> Run:
    """Fill in what planning could not know without importing the backbone."""
    if run.native_size and run.backbone:
        pretrained.restore_fetched(run.backbone)
        return replace(run, image_size=pretrained.input_size(run.backbone))
    return run


def build(run: Run, outputs: int, precision: str, **options: Any) -> Method:
    """Build the method, with random weights that depend on the seed, not the loss or device."""
    checks = Checks(run, outputs)
    with torch.random.fork_rng(devices=[]), checks.blame():
        return _build(run, outputs, precision, options, checks)


def _build(
    run: Run, outputs: int, precision: str, options: dict[str, Any], checks: Checks
) -> Method:
    sources = (run.plugins or {}).items()
    own = {kind: plugins.load(kind, source) for kind, source in sources if kind != "transform"}
    info = loss_info(run.loss, (run.plugins or {}).get("loss"))
    loss = own.get("loss") or getattr(losses, run.loss)
    given = (run.loss_options or {}) | ({} if run.rho is None else {"rho": run.rho})
    loss = partial(loss, **given) if given else loss
    setup = Setup(
        run.image_size,
        outputs,
        losses.cross_entropy if info.only_trains else checks.loss(loss),
        precision,
        _backbone(run, own.get("backbone"), checks),
        frozen=bool(run.frozen),
    )
    method = own.get("method") or plugins.method_in(import_module(run.info.module))
    try:
        inspect.signature(method.__init__).bind(None, setup, **run.options, **options)
    except TypeError as error:
        raise UserError(f"options.{run.method}: the method {error}.") from None
    torch.default_generator.manual_seed(run.seed)
    built = checks.method(method)(setup, **run.options, **options)
    if not hasattr(built, "width"):
        raise UserError(f"{run.method}: `__init__` must call `super().__init__(setup)` first.")
    if info.class_name:
        sizes = dict(zip(LOSS_SIZES, (built.width, outputs), strict=True))
        taken = inspect.signature(loss).parameters
        loss = loss(**{key: sizes[key] for key in sizes if key in taken})
    if info.only_trains:
        built.criterion = Criterion(checks.loss(loss), info.inputs)
    return built


def initial(run: Run, outputs: int, precision: str) -> Method:
    """Build the method as its training starts, with its backbone's pretrained weights, if any."""
    plugins.trust((run.plugins or {}).values())
    if run.pretrained:
        pretrained.restore_fetched(run.pretrained.name)
    if run.plugins:
        shape = run.way or 5, run.shot or 1, run.query or 15
        guards.rehearse(partial(build, run, outputs, precision), run.image_size, *shape)
    method = build(run, outputs, precision)
    for module in method.modules():
        if isinstance(module, pretrained.Pretrained) and run.pretrained:
            module.load(run.pretrained.weights)
    return method


def _backbone(
    run: Run, own: Callable[..., nn.Module] | None, checks: Checks
) -> Callable[[bool], nn.Module] | None:
    if run.pretrained:
        twice = run.info.adapts_backbone
        return partial(pretrained.Pretrained, run.pretrained.name, run.image_size, twice=twice)
    options = run.backbone_options or {}
    if own:
        return lambda maps: checks.backbone(own(**options))
    module = import_module(run.backbone_info.module)
    return (lambda maps: module.backbone(**options)) if run.backbone else None
