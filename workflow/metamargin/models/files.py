"""Building a run's method, and the model file that holds all it takes to build it again."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from metamargin import losses, tensorfiles
from metamargin.models.method import Method, Setup
from metamargin.study.runs import Run


def build(run: Run, outputs: int, precision: str, **options: Any) -> Method:
    """The untrained method. Its weights depend on the seed, and not on the loss or the device."""
    module, _, name = run.info.implementation.partition(":")
    method = getattr(import_module(f"metamargin.models.{module}"), name)
    setup = Setup(run.image_size, outputs, losses.by_name(run.loss, run.rho), precision)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(run.seed)
        return method(setup, **run.options, **options)


def save(path: Path, weights: Mapping[str, Tensor], record: Mapping[str, Any]) -> None:
    arrays = {name: tensor.numpy(force=True) for name, tensor in weights.items()}
    tensorfiles.save(path, "model", arrays, record)


def load(path: Path, **options: Any) -> tuple[Method, dict[str, Any]]:
    """The trained method, in evaluation mode on the CPU, and the record of its training."""
    arrays, record = tensorfiles.load(path, "model")
    method = build(Run(**record["run"]), record["outputs"], record["precision"], **options)
    method.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    return method.eval(), record
