"""The classifier file: a model, any other head on it, and what is kept of its examples."""

import inspect
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from metamargin.backbones import pretrained
from metamargin.backbones.texts import Texts
from metamargin.catalogue import METHODS
from metamargin.data.decode import Levels
from metamargin.errors import UserError
from metamargin.inference.opening import Opened, with_head
from metamargin.models import saved
from metamargin.run import Run
from metamargin.storage import tensorfiles
from metamargin.storage.files import DamagedFile

#: The format's name lies within so many bytes of a file's start.
HEADER_START = 256
#: What the names of the model's arrays start with, and those of the classes' text features.
MODEL, TEXTS = "model.", "texts."


class Examples(NamedTuple):
    """What a classifier keeps of its examples."""

    #: Each class's number of examples, in the order of their features.
    sizes: dict[str, int]
    features: Tensor
    levels: Levels | None
    #: None if a class has one example.
    temperature: float | None


def is_classifier(path: Path) -> bool:
    """Return whether a file starts as a classifier's does. It may still be cut off."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"metamargin.classifier" in file.read(HEADER_START)


def check_target(path: Path) -> None:
    """Refuse to write over anything but an earlier classifier, such as the model itself."""
    if path.exists() and not is_classifier(path) and (path.is_dir() or path.stat().st_size):
        raise UserError(f"{path} exists, and is not a classifier. Choose another file name.")


def save(path: Path, opened: Opened, examples: Examples) -> None:
    """Write a classifier file."""
    check_target(path)
    if opened.from_class:
        raise UserError(
            f"This classifier rests on a method that was given as a class, whose code {path} "
            "cannot hold. Make the class a plug-in, or export to ONNX."
        )
    model = opened.under_head or opened.method
    tensors = {MODEL + name: tensor for name, tensor in model.state_dict().items()}
    tensors["features"] = examples.features
    if opened.head and isinstance(centre := getattr(opened.method, "centre", None), Tensor):
        tensors["centre"] = centre
    if opened.method.uses_text:
        tensors |= {TEXTS + key: tensor for key, tensor in opened.method.texts.tensors().items()}
    record = {
        "classes": [*examples.sizes],
        "sizes": [*examples.sizes.values()],
        "levels": examples.levels,
        "temperature": examples.temperature,
        "head": opened.head,
        "options": _defaults(opened) | dict(opened.options or {}),
        "run": vars(opened.run),
        "outputs": opened.outputs,
        "precision": model.precision,
        "store_side": opened.store_side,
    }
    if opened.run.pretrained:
        record["backbone"] = pretrained.describe(opened.run.pretrained.name)
    arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
    tensorfiles.save(path, "classifier", arrays, record)


def load(path: Path, *, trust_code: bool) -> tuple[Opened, Examples]:
    """Read a classifier file. Only a plug-in in it runs code, and only if it is trusted."""
    try:
        arrays, record = tensorfiles.load(path, "classifier")
        head, options = record["head"], record["options"]
        sizes = dict(zip(record["classes"], record["sizes"], strict=True))
        features = torch.from_numpy(arrays["features"])
        examples = Examples(sizes, features, record["levels"], record["temperature"])
    except (DamagedFile, KeyError, TypeError, ValueError):
        raise UserError(
            f"{path} is a classifier file that is cut off or damaged. Copy it again, or make it "
            "anew with `metamargin fit`."
        ) from None
    if head and not head.get("plugin") and head["name"] not in METHODS:
        raise UserError(f"{path} has the unknown method '{head['name']}'. Upgrade metamargin.")
    weights = {name.removeprefix(MODEL): arrays[name] for name in arrays if name.startswith(MODEL)}
    own_options = {} if head else options
    model, record = saved.restore(path, weights, record, trust_code=trust_code, **own_options)
    run = Run(**record["run"])
    opened = Opened(model, run.info, run, record["store_side"], record["outputs"], options=options)
    if head:
        centre = torch.from_numpy(arrays["centre"]) if "centre" in arrays else None
        opened = with_head(opened, head, options, centre, trust_code=trust_code)
    if texts := {x.removeprefix(TEXTS): arrays[x] for x in arrays if x.startswith(TEXTS)}:
        opened.method.texts = Texts.from_arrays([*sizes], texts)
    return opened, examples


def _defaults(opened: Opened) -> dict[str, Any]:
    """Return a head's default options, which are stored since a later release may change them."""
    if not opened.info.head_only:
        return {}
    parameters = inspect.signature(type(opened.method).__init__).parameters
    return {
        name: parameter.default
        for name, parameter in parameters.items()
        if name in opened.info.options and isinstance(parameter.default, str | int | float)
    }
