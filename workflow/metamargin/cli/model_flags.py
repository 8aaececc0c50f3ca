"""The arguments by which `predict`, `fit`, `assess` and `evaluate` are given a model."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from metamargin.errors import UserError
from metamargin.runtime import machine

if TYPE_CHECKING:
    from metamargin.inference.classifier import Classifier
    from metamargin.inference.fitted import FittedClassifier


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


def add_support_flag(parser: ArgumentParser, *, required: bool) -> None:
    """Add --support."""
    parser.add_argument(
        "--support", type=Path, required=required, metavar="DIR", help="a folder for each class"
    )


def add_prompt_flag(parser: ArgumentParser) -> None:
    """Add --prompt."""
    parser.add_argument(
        "--prompt",
        action="append",
        default=[],
        metavar="TEXT",
        help="for a method that reads class names, with {} for the name; may be repeated",
    )


def model_of(options: Namespace) -> "Classifier":
    """Open the model that the arguments name."""
    how = _how_to_open(options)

    from metamargin.inference.classifier import Classifier

    return Classifier(options.model, **how)


def fitted_of(options: Namespace) -> "FittedClassifier":
    """Open the fitted classifier that the arguments name."""
    from metamargin.inference.classifier import load
    from metamargin.inference.classifier_file import is_classifier

    if not is_classifier(Path(options.model)):
        found = "is not a" if Path(options.model).exists() else "names no"
        raise UserError(
            f"{options.model} {found} classifier file, such as `metamargin fit` writes. To label "
            "images with a model, give examples as --support DIR, or names as --classes."
        )
    return cast("FittedClassifier", load(options.model, **_how_to_open(options)))


def _how_to_open(options: Namespace) -> dict[str, Any]:
    own = dict(map(_option, options.option))

    from metamargin.runtime import devices

    device = devices.start(options.device, machine.cores(), wait=False)
    how = {key: getattr(options, key) for key in ("trust_code", "method", "backbone", "image_size")}
    return how | {"device": str(device), "options": own}


def _option(text: str) -> tuple[str, Any]:
    """A value is a number, true or false if it reads as one, and otherwise text."""
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise UserError(f"--option: write KEY=VALUE, not '{text}'.")
    try:
        return key, json.loads(value, parse_constant=str)
    except ValueError:
        return key, value
