"""`metamargin predict`: label new images from a few examples of each class."""

import json
import sys
from argparse import ArgumentParser, Namespace, _SubParsersAction
from pathlib import Path
from typing import Any

from metamargin.cli.model_flags import add_model_flags, model_of
from metamargin.errors import UserError
from metamargin.storage.files import print_csv, readable


def add_commands(commands: "_SubParsersAction[ArgumentParser]") -> None:
    """Add `predict` to the command line."""
    summary = "label images from a few examples of each class"
    parser = commands.add_parser("predict", help=summary, description=summary)
    add_model_flags(parser)
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGE", help="files or folders")
    parser.add_argument(
        "--support", type=Path, required=True, metavar="DIR", help="a folder for each class"
    )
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
    images = [image for path in options.images for image in _images_in(path)]
    if options.alignment:
        _check_alignment(options.alignment, images)

    classifier = model_of(options)
    if options.alignment:
        found = classifier.align(options.support, images[0])

        from metamargin.inference.alignment import draw

        try:
            draw([(images[0].name, found)], options.alignment)
        except OSError as error:
            raise UserError(f"Cannot write {options.alignment}: {error.strerror}.") from error
    asked = {"probabilities": options.probabilities, "unknown": options.unknown}
    predictions = classifier.predict(options.support, images, **asked)
    rows: list[dict[str, Any]] = [
        {"file": str(image)}
        | {key: value for key, value in vars(prediction).items() if value is not None}
        for image, prediction in zip(images, predictions, strict=True)
    ]
    if options.json:
        print(readable(json.dumps(rows, indent=1, ensure_ascii=False)))
    else:
        numbers = ["margin", "probability"] if options.probabilities else ["margin"]
        rounded = (row | {key: round(row[key], 4) for key in numbers} for row in rows)
        print_csv(sys.stdout, ["file", "label", *numbers], rounded)


def _check_alignment(path: Path, images: list[Path]) -> None:
    if len(images) > 1:
        raise UserError(f"--alignment pictures one image, and there are {len(images)}.")
    if path.suffix.lower() != ".png" or path.resolve() == images[0].resolve():
        raise UserError(f"--alignment needs the name of a .png file to write, not {path}.")


def _images_in(path: Path) -> list[Path]:
    from metamargin.data.sources.entry import IMAGE_SUFFIXES
    from metamargin.data.sources.folder import walk

    if not path.exists():
        raise UserError(f"There is no image or folder {path}.")
    if not path.is_dir():
        return [path]
    if images := [file for file in walk(path) if file.name.lower().endswith(IMAGE_SUFFIXES)]:
        return images
    raise UserError(f"The folder {path} holds no image.")
