"""Reading the tensors of a weights file. A file is known by its content, and runs no code."""

import pickletools
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from metamargin.errors import UserError
from metamargin.storage import tensorfiles

Weights = dict[str, Tensor]

#: The keys under which training scripts put a state dict, beside the epoch and the optimiser.
WRAPPERS = ("state", "state_dict", "model_state_dict", "model_sd", "model", "params")
#: Before torch 1.6 a file was a row of pickles, and its content came fourth.
OLD_FORMAT_PICKLES = 4


class _AnyObject:
    """Stands in for a class or function that a pickle names, and gives an empty dictionary.

    That can take the attributes or the items of, say, a script's arguments.
    """

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


class _NumpyObject:
    """Stands in for NumPy's classes, whose state is no dictionary."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def read(path: Path) -> Weights:
    """Return the state dict in a model of ours, or in a file of safetensors' or torch's."""
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"
    except OSError as error:
        raise UserError(f"Cannot read the weights file {path}: {error.strerror}.") from error
    return _read_safetensors(path) if is_safetensors else _read_torch(path)


def _read_safetensors(path: Path) -> Weights:
    try:
        with safe_open(path, "pt") as file:
            if not {"record", "crc32"} <= set(file.metadata() or {}):
                return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise UserError(f"{path} is cut off or damaged ({error}). Copy it again.") from error
    arrays, _ = tensorfiles.load(path, "model")
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _read_torch(path: Path) -> Weights:
    advice = "Save the weights with `torch.save(model.state_dict(), FILE)`."
    try:
        with path.open("rb") as file:  # given a path, torch would go by its suffix
            stand_ins: list[Any] = [
                (_NumpyObject if name.startswith("numpy.") else _AnyObject, name)
                for name in _named_in(file)
            ]
            file.seek(0)
            with torch.serialization.safe_globals(stand_ins):
                content = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # the unpickler can raise anything on what is no pickle
        raise UserError(
            f"{path} is damaged, is no weights file, or holds Python objects that cannot be "
            f"skipped without running their code. {advice}"
        ) from error
    if isinstance(content, Mapping):
        parts = {key: found for key, value in content.items() if (found := _tensors_in(value))}
        if wrapper := next((key for key in WRAPPERS if key in parts), None):
            return parts[wrapper]
        nested = {f"{key}.{name}": parts[key][name] for key in parts for name in parts[key]}
        if weights := _tensors_in(content) | nested:
            return weights
    raise UserError(f"{path} holds no state dict. {advice}")


def _named_in(file: BinaryIO) -> list[str]:
    """Return the classes and functions that a file of torch's names, without importing any."""
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    if is_zip:
        return torch.serialization.get_unsafe_globals_in_checkpoint(file)
    return [
        str(argument).replace(" ", ".").replace("__builtin__", "builtins")
        for _ in range(OLD_FORMAT_PICKLES)
        for operation, argument, _ in pickletools.genops(file)
        if operation.name == "GLOBAL"
    ]


def _tensors_in(value: object) -> Weights:
    items = value.items() if isinstance(value, Mapping) else ()
    return {str(name): tensor for name, tensor in items if isinstance(tensor, Tensor)}
