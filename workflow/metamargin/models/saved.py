"""The model file: a method's weights, and all that it takes to build the method again."""

import textwrap
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from metamargin.backbones import pretrained
from metamargin.catalogue import BACKBONES, LOSSES, METHODS, PRETRAINED
from metamargin.errors import UserError
from metamargin.methods.base import Method
from metamargin.models import classes, guards, plugins
from metamargin.models.building import build
from metamargin.run import Run
from metamargin.storage import tensorfiles
from metamargin.storage.files import DamagedFile, unstamp


def save(path: Path, weights: Mapping[str, Tensor], record: Mapping[str, Any]) -> None:
    """Write a model file. It describes a pretrained backbone, so that it opens with no hub."""
    backbone = record.get("run", {}).get("backbone") or ""
    if backbone.startswith(PRETRAINED):
        record = {"backbone": pretrained.describe(backbone), **record}
    arrays = {name: tensor.numpy(force=True) for name, tensor in weights.items()}
    tensorfiles.save(path, "model", arrays, record)


def record_of(path: Path) -> dict[str, Any] | None:
    """Return a model file's record without its weights, or None if it is no model file."""
    try:
        with safe_open(path, "np") as file:
            record = unstamp("model", (file.metadata() or {}).get("record", ""), path)
        return record | {"run": vars(_run_in(record, path))}
    except (SafetensorError, DamagedFile):
        return None


def load(
    path: Path, given: type[Method] | None = None, /, *, trust_code: bool = True, **options: Any
) -> tuple[Method, dict[str, Any]]:
    """Return the trained method, in evaluation mode on the CPU, and its training's record.

    `given` is the method's class, if it was trained from one. A plug-in that fails a trial is
    warned of, since its model must still open.
    """
    arrays, record = tensorfiles.load(path, "model")
    return restore(path, arrays, record, given, trust_code=trust_code, **options)


def restore(
    path: Path,
    arrays: tensorfiles.Arrays,
    record: dict[str, Any],
    given: type[Method] | None = None,
    /,
    *,
    trust_code: bool,
    **options: Any,
) -> tuple[Method, dict[str, Any]]:
    """Do as `load` does, with a model's arrays and record that were read from `path`."""
    run = _run_in(record, path)
    sources = dict(run.plugins or {})
    if name := classes.stood_for(sources):
        given = given or classes.known(sources["method"])
        if not given:
            raise UserError(
                f"{path} was trained from the class {name}, whose code it does not hold. In "
                f"Python, open it with `metamargin.load(model, method={name})`."
            )
        del sources["method"]  # the file's text is never run
        run = replace(run, plugins=sources | {"method": classes.stand_in(given)})
    if not (trust_code or all(map(plugins.is_trusted, sources.values()))):
        raise UserError(
            f"{path} holds a plug-in's Python code that you have not trained with. If you trust "
            "where it came from, pass --trust-code, or trust_code=True in Python."
        )
    if "backbone" in record:
        pretrained.restore(record.pop("backbone"))  # too long for every evaluation to repeat
    elif run.pretrained:
        pretrained.restore_fetched(run.pretrained.name)
    method = build(run, record["outputs"], record["precision"], **options)
    try:
        method.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    except RuntimeError as error:
        first = textwrap.shorten(str(error).partition("\n")[2], 300)
        raise UserError(
            f"The weights in {path} do not fit its method: {first}\nOpen it with the versions of "
            "metamargin and of its backbone's library that trained it, or train it again."
        ) from None
    guards.set_strict(method, False)
    return method.eval(), record | {
        "run": {key: value for key, value in record["run"].items() if hasattr(run, key)}
    }


def _run_in(record: Mapping[str, Any], path: Path) -> Run:
    """Return a model's settings, or say which of them this release does not know."""
    given, known = record.get("run"), {field.name for field in fields(Run)}
    if not isinstance(given, dict) or {"outputs", "precision", "store_side"} - record.keys():
        raise DamagedFile(path, "model")
    try:
        run = Run(**{key: given[key] for key in given.keys() & known})
    except TypeError:
        raise DamagedFile(path, "model") from None
    unknown = [f"setting '{key}'" for key in given if key not in known and given[key] is not None]
    names: dict[str, Any] = {"method": (run.method, METHODS), "loss": (run.loss, LOSSES)}
    names |= {"backbone": (run.backbone, BACKBONES)} if run.backbone and not run.pretrained else {}
    for kind, (name, built_in) in names.items():
        if name not in built_in and kind not in (run.plugins or {}):
            unknown.append(f"{kind} '{name}'")
    if unknown:
        raise UserError(f"{path} has the unknown {unknown[0]}. Upgrade metamargin to open it.")
    return run
