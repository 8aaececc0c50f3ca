"""The forms in which a caller may give images: paths, PIL images, arrays and tensors."""

import logging
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from metamargin.data.copies import note_left_out
from metamargin.data.decode import ImageData, is_deep, rgb, upright
from metamargin.data.notes import log_notes
from metamargin.data.sources.source import Source
from metamargin.errors import UserError
from metamargin.inference.paths import images_in

FileName = str | os.PathLike[str]
Picture = FileName | Image.Image | np.ndarray | Tensor
Pictures = Picture | Iterable[Picture]
#: An image's name, for messages, and its content.
Named = tuple[str, ImageData]

#: A folder or archive of class folders, or each class's examples by its name.
Support = FileName | Mapping[str, Pictures]
#: Grey, RGB and RGBA.
CHANNELS = (1, 3, 4)
#: How far resizing may take a float beyond 0 or 1.
OVERSHOOT = 0.01


def listed(pictures: Pictures) -> list[Picture]:
    """Return one image, a batch, a folder or any collection of those as a list of images."""
    if isinstance(pictures, np.ndarray | Tensor):
        is_batch = pictures.ndim == 4 or (pictures.ndim == 1 and isinstance(pictures, np.ndarray))
        return list(pictures) if is_batch else [pictures]
    if isinstance(pictures, str | os.PathLike):
        return [*images_in(Path(pictures))] if Path(pictures).is_dir() else [pictures]
    if isinstance(pictures, Iterable):
        return [
            image
            for picture in pictures
            for image in (listed(picture) if isinstance(picture, str | os.PathLike) else [picture])
        ]
    return [pictures]


def progress_bar(title: str, images: int) -> "tqdm[Any]":
    """Return a bar that appears once the work is long: soon on a terminal, and rarely in a log."""
    delay, interval = (1, 0.1) if sys.stderr.isatty() else (30, 30)
    return tqdm(None, title, images, leave=False, unit=" images", mininterval=interval, delay=delay)


def read(picture: Picture) -> Named:
    """Return an image's name, and its file's bytes or its upright RGB pixels."""
    if isinstance(picture, np.ndarray | Tensor):
        picture = _from_array(picture)
    if isinstance(picture, Image.Image):
        try:
            picture = upright(picture)  # Pillow reads an opened file only now
        except Exception as error:  # Its readers fail with errors of many types.
            name = getattr(picture, "filename", "") or "An image"
            raise UserError(f"{name} is damaged ({error}). Replace or remove it.") from error
        return "An image", np.asarray(picture if is_deep(picture) else rgb(picture))
    if not isinstance(picture, str | os.PathLike):
        kind = type(picture).__name__
        raise UserError(f"An image is a path, a PIL image, an array or a tensor, not {kind}.")
    try:
        return os.fspath(picture), Path(picture).read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {picture}: {error.strerror}.") from error


def examples_in(support: Support) -> dict[str, list[Named]]:
    """Return each class's examples, of which identical ones count once."""
    classes: dict[str, list[Named]] = {}
    if isinstance(support, Mapping):
        for key, pictures in support.items():
            name = key.item() if isinstance(key, np.generic) else key  # which JSON can hold
            classes[name] = [*map(read, listed(pictures))]
    else:
        source = Source([Path(support)])
        source.refuse_empty_classes()
        notes = (note for note in source.notes if note.affects_results)
        log_notes(str(support), notes, logging.WARNING)
        for example in sorted(source.examples(), key=lambda example: example[:2]):
            classes.setdefault(example.label, []).append((example.where, example.data))
    for name in classes:
        if not classes[name]:
            raise UserError(f"The support class '{name}' has no image. Add one, or remove it.")
    if len(classes) < 2:
        raise UserError(f"The support needs at least two classes, and has {len(classes)}.")
    distinct = {name: _without_copies(examples) for name, examples in classes.items()}
    copies = sum(len(classes[name]) - len(distinct[name]) for name in classes)
    log_notes("The support", note_left_out(copies), logging.WARNING)
    return distinct


def _without_copies(examples: Iterable[Named]) -> list[Named]:
    """A copy would be its twin's support when that is left out, and so flatter every estimate."""
    first: dict[object, Named] = {}
    for name, data in examples:
        content = data if isinstance(data, bytes) else (data.shape, data.tobytes())
        first.setdefault(content, (name, data))
    return [*first.values()]


def _from_array(given: np.ndarray | Tensor) -> Image.Image:
    """Where either end could be the channels, a tensor has them first and an array last."""
    if isinstance(given, Tensor):
        pixels = (given.float() if given.is_floating_point() else given).numpy(force=True)
    else:
        pixels = given
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    ends = (0, 2) if isinstance(given, Tensor) and given.ndim == 3 else (2, 0)
    axes = [axis for axis in ends if pixels.ndim == 3 and pixels.shape[axis] in CHANNELS]
    if not (axes and pixels.size):
        raise UserError(
            f"An image cannot have the shape {tuple(given.shape)}. Give (height, width), with 1, 3 "
            "or 4 channels before or after them. A batch needs its axis of channels."
        )
    white = {"f": 1, "b": 1, "u": 255, "i": 255}.get(pixels.dtype.kind)
    if not (white and pixels.min() >= -OVERSHOOT and pixels.max() <= white + OVERSHOOT):
        found = f"from {pixels.min():g} to {pixels.max():g}" if white else "no numbers"
        raise UserError(
            f"An image's {pixels.dtype} values are {found}. Give whole numbers from 0 to 255, or "
            "floats from 0 to 1 that are not yet normalised."
        )
    pixels = np.moveaxis(pixels * (255 / white), axes[0], 2).round().clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
