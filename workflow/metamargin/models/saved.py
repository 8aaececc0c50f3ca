"""The model file: a method's weights, and all that it takes to build the method again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from metamargin.errors import UserError
from metamargin.methods.base import Method
from metamargin.models import plugins
from metamargin.models.building import build
from metamargin.run import Run
from metamargin.storage import tensorfiles


def save(path: Path, weights: Mapping[str, Tensor], record: Mapping[str, Any]) -> None:
    """Write a model file."""
    arrays = {name: tensor.numpy(force=True) for name, tensor in weights.items()}
    tensorfiles.save(path, "model", arrays, record)


def load(path: Path, *, trust_code: bool = True, **options: Any) -> tuple[Method, dict[str, Any]]:
    """Return the trained method, in evaluation mode on the CPU, and its training's record."""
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
