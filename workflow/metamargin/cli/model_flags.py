"""The arguments by which `predict`, `assess` and `evaluate` are given a model."""

import json
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from metamargin.errors import UserError
from metamargin.runtime import machine

if TYPE_CHECKING:
    from metamargin.inference.classifier import Classifier


def add_model_flags(parser: ArgumentParser) -> None:
    """Add MODEL, and the flags that say how to open it."""
    add = parser.add_argument
    add("model", metavar="MODEL", help="from summary.csv's `model`; or timm/NAME or hf/NAME")
    add("--method", metavar="NAME", help="score the backbone's features with this method")
    add(
        "--option",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="an option of the method; may be repeated",
    )
    add("--backbone", metavar="NAME", help="of weights from elsewhere (default: conv4)")
    add("--image-size", type=int, metavar="N", help="of weights from elsewhere (default: 84)")
    add("--device", choices=("auto", "cpu", "cuda"), default="auto")
    add("--trust-code", action="store_true", help="run the plug-ins in someone else's model")


def model_of(options: Namespace) -> "Classifier":
    """Open the model that the arguments name."""
    own = dict(map(_option, options.option))

    from metamargin.inference.classifier import load
    from metamargin.runtime import devices

    device = devices.start(options.device, machine.cores(), wait=False)
    how = {key: getattr(options, key) for key in ("trust_code", "method", "backbone", "image_size")}
    return load(options.model, device=str(device), options=own, **how)


def _option(text: str) -> tuple[str, Any]:
    """A value is a number, true or false if it reads as one, and otherwise text."""
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise UserError(f"--option: write KEY=VALUE, not '{text}'.")
    try:
        return key, json.loads(value, parse_constant=str)
    except ValueError:
        return key, value
