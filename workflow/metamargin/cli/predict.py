"""`metamargin predict`: label new images from a few examples of each class."""

import csv
import json
import sys
from argparse import ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metamargin.catalogue import METHODS
from metamargin.cli.model_flags import (
    add_model_flags,
    add_prompt_flag,
    add_support_flag,
    fitted_of,
    model_of,
)
from metamargin.errors import UserError
from metamargin.storage.files import print_csv, readable
from metamargin.wording import count

if TYPE_CHECKING:
    from metamargin.inference.classifier import Classifier
    from metamargin.inference.fitted import FittedClassifier


def add_commands(commands: "_SubParsersAction[ArgumentParser]") -> None:
    """Add `predict` to the command line."""
    summary = "label images from a few examples of each class, their names, or a saved classifier"
    parser = commands.add_parser("predict", help=summary, description=summary)
    add_model_flags(parser)
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGE", help="files or folders")
    add_support_flag(parser, required=False)
    parser.add_argument(
        "--classes", metavar="NAME,NAME", help="label by names alone, with an image–text model"
    )
    add_prompt_flag(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, with every class's score")
    parser.add_argument(
        "--alignment", type=Path, metavar="FILE.png", help="picture one image's matched regions"
    )
    parser.add_argument("--probabilities", action="store_true", help="add the column `probability`")
    parser.add_argument(
        "--unknown", action="store_true", help="leave `label` empty for an image of no known class"
    )
    parser.set_defaults(command=_predict)


def _predict(options: Namespace) -> None:
    from metamargin.inference.paths import images_in

    images = [image for path in options.images for image in images_in(path)]
    if options.alignment:
        _check_alignment(options, images)
    if options.classes is not None:
        fitted = _from_names(options)
    elif options.support:
        model = model_of(options)
        if options.alignment:
            _draw_alignment(model, options.support, images[0], options.alignment)
        fitted = model.fit(options.support, prompts=options.prompt)
    elif options.prompt:
        raise UserError("--prompt needs --classes or --support. A classifier's file has its own.")
    else:
        fitted = fitted_of(options)
    predictions = fitted.stream(
        images, probabilities=options.probabilities, unknown=options.unknown
    )
    numbers = ["margin", "probability"] if options.probabilities else ["margin"]
    unread = []

    def rows() -> Iterator[dict[str, Any]]:
        for prediction in predictions:
            if prediction.error:
                unread.append(prediction.file)
                print(readable(f"metamargin: {prediction.error}"), file=sys.stderr)
            else:
                fields = {"file": prediction.file} | vars(prediction)
                yield {key: value for key, value in fields.items() if value is not None}
                sys.stdout.flush()

    if options.json:
        _print_json_list(rows())
    else:
        rounded = (row | {key: round(row[key], 4) for key in numbers} for row in rows())
        print_csv(sys.stdout, ["file", "label", *numbers], rounded)
    if unread:
        raise UserError(f"{len(unread):,} of {count(len(images), 'image')} could not be read.")


def _from_names(options: Namespace) -> "FittedClassifier":
    info = METHODS.get(options.method)
    if options.support or (info and not info.names_only):
        raise UserError(
            "--classes labels by names alone, so it takes no --support and no --method. To use "
            "both names and examples, name the folders of --support, and add --method clap."
        )
    (names,) = csv.reader([options.classes], skipinitialspace=True)
    return model_of(options).fit_names(names, prompts=options.prompt)


def _print_json_list(rows: Iterable[dict[str, Any]]) -> None:
    """Print each row as it comes."""
    print("[", end="")
    for number, row in enumerate(rows):
        text = readable(json.dumps(row, indent=1, ensure_ascii=False))
        print("," if number else "", text, sep="\n", end="")
    print("\n]")


def _draw_alignment(model: "Classifier", support: Path, image: Path, path: Path) -> None:
    from metamargin.inference.alignment import draw

    alignment = model.align(support, image)
    try:
        draw([(image.name, alignment)], path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error


def _check_alignment(options: Namespace, images: list[Path]) -> None:
    path = options.alignment
    if not options.support:
        raise UserError("--alignment pictures an example, so it needs a model and --support.")
    if len(images) > 1:
        raise UserError(f"--alignment pictures one image, and there are {len(images)}.")
    if path.suffix.lower() != ".png" or path.resolve() == images[0].resolve():
        raise UserError(f"--alignment needs the name of a .png file to write, not {path}.")
