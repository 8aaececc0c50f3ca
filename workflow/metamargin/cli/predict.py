"""`metamargin predict`: label new images from a few examples of each class."""

import json
import sys
from argparse import ArgumentParser, Namespace, _SubParsersAction
from pathlib import Path

from metamargin.errors import UserError
from metamargin.runtime import machine
from metamargin.storage.files import print_csv

COLUMNS = ("file", "label", "margin")


def add_commands(commands: "_SubParsersAction[ArgumentParser]") -> None:
    """Add `predict` to the command line."""
    summary = "label images with a trained model and a few examples of each class"
    parser = commands.add_parser("predict", help=summary, description=summary)
    parser.add_argument("model", type=Path, metavar="MODEL", help="from summary.csv's `model`")
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGE", help="files or folders")
    parser.add_argument(
        "--support", type=Path, required=True, metavar="DIR", help="a folder for each class"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with every class's score")
    parser.add_argument(
        "--alignment", type=Path, metavar="FILE.png", help="picture one image's matched regions"
    )
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument(
        "--trust-code", action="store_true", help="run the plug-ins in someone else's model"
    )
    parser.set_defaults(command=_predict)


def _predict(options: Namespace) -> None:
    images = [image for path in options.images for image in _images_in(path)]
    if options.alignment:
        _check_alignment(options.alignment, images)

    from metamargin import load
    from metamargin.runtime import devices

    device = devices.start(options.device, machine.cores(), wait=False)
    classifier = load(options.model, device=str(device), trust_code=options.trust_code)
    if options.alignment:
        found = classifier.align(options.support, images[0])

        from metamargin.inference.alignment import draw

        try:
            draw([(images[0].name, found)], options.alignment)
        except OSError as error:
            raise UserError(f"Cannot write {options.alignment}: {error.strerror}.") from error
    rows = [
        {"file": str(image), **vars(prediction)}
        for image, prediction in zip(
            images, classifier.predict(options.support, images), strict=True
        )
    ]
    if options.json:
        print(json.dumps(rows, indent=1, ensure_ascii=False))
    else:
        print_csv(sys.stdout, COLUMNS, (row | {"margin": round(row["margin"], 4)} for row in rows))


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
