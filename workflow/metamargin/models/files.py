"""Building a run's method, and the model file that holds all it takes to build it again."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from metamargin import losses, tensorfiles
from metamargin.errors import UserError
from metamargin.models import plugins, pretrained
from metamargin.models.method import Method, Setup
from metamargin.models.wide_resnet import WideResNet
from metamargin.study.runs import Run


def settle(run: Run) -> Run:
    """Fill in what planning could not know without importing the backbone."""
    if run.native_size and run.backbone:
        return replace(run, image_size=pretrained.input_size(run.backbone))
    return run


def build(run: Run, outputs: int, precision: str, **options: Any) -> Method:
    """The method with random weights, which depend on the seed and not on the loss or device."""
    own = {kind: plugins.load(kind, source) for kind, source in (run.plugins or {}).items()}
    loss = own.get("loss") or losses.LOSSES[run.loss]
    setup = Setup(
        run.image_size,
        outputs,
        loss if run.rho is None else partial(loss, rho=run.rho),
        precision,
        _backbone(run, own.get("backbone")),
        frozen=bool(run.frozen),
    )
    module, _, name = run.info.implementation.partition(":")
    method = own.get("method") or getattr(import_module(f"metamargin.models.{module}"), name)
    try:
        inspect.signature(method.__init__).bind(None, setup, **run.options, **options)
    except TypeError as error:
        raise UserError(f"options.{run.method}: the method {error}.") from None
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(run.seed)
        return method(setup, **run.options, **options)


def initial(run: Run, outputs: int, precision: str) -> Method:
    """The method as its training starts: with its backbone's pretrained weights, if it has any."""
    plugins.trust((run.plugins or {}).values())
    method = build(run, outputs, precision)
    for module in method.modules():
        if isinstance(module, pretrained.Pretrained) and run.pretrained:
            module.load(run.pretrained.weights)
    return method


def _backbone(run: Run, own: Callable[[], nn.Module] | None) -> Callable[[bool], nn.Module] | None:
    if run.pretrained:
        return partial(pretrained.Pretrained, run.pretrained.name, run.image_size)
    make = own or (WideResNet if run.backbone else None)
    return make and (lambda maps: make())


def save(path: Path, weights: Mapping[str, Tensor], record: Mapping[str, Any]) -> None:
    arrays = {name: tensor.numpy(force=True) for name, tensor in weights.items()}
    tensorfiles.save(path, "model", arrays, record)


def load(path: Path, *, trust_code: bool = True, **options: Any) -> tuple[Method, dict[str, Any]]:
    """The trained method, in evaluation mode on the CPU, and the record of its training."""
    arrays, record = tensorfiles.load(path, "model")
    run = Run(**record["run"])
    if not (trust_code or all(map(plugins.is_trusted, (run.plugins or {}).values()))):
        raise UserError(
            f"{path} holds a plug-in's Python code that you have not trained with. If you trust "
            "where it came from, pass --trust-code, or trust_code=True in Python."
        )
    method = build(run, record["outputs"], record["precision"], **options)
    method.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    return method.eval(), record
