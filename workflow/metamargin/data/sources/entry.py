"""What every kind of source is reduced to: a stream of files with paths."""

import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from metamargin.data.decode import ImageData
from metamargin.errors import UserError

#: A file is read into memory whole.
MAX_FILE_BYTES = 256 * 2**20

#: HEIC cannot be decoded, and is listed so that such photos are an error and not passed over.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
)

#: The names that people give to each part of a split.
PARTS = {
    "train": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
}

#: Files that say which class each image has.
TABLES = {"images.txt", *(f"{name}.csv" for name in PARTS)}

#: Left by macOS, Windows, Python and network drives, as are all names that start with a dot.
LITTER = {"__macosx", "$recycle.bin", "system volume information", "__pycache__", "@eadir"}


class File(NamedTuple):
    #: The folder or archive that holds it.
    origin: Path
    folders: tuple[str, ...]
    name: str

    @classmethod
    def at(cls, origin: Path, path: str) -> "File":
        # macOS spells accents as two code points, and other systems as one.
        steps = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
        *folders, name = [step for step in steps if step not in ("", ".")] or [""]
        return cls(origin, tuple(folders), name)

    @property
    def is_table(self) -> bool:
        return self.name.lower() in TABLES

    @property
    def is_litter(self) -> bool:
        return any(map(is_litter, (*self.folders, self.name)))

    @property
    def is_wanted(self) -> bool:
        return (self.is_table or self.name.lower().endswith(IMAGE_SUFFIXES)) and not self.is_litter

    def __str__(self) -> str:
        return "/".join((str(self.origin), *self.folders, self.name))


class Entry(NamedTuple):
    file: File
    #: Works once, and only until the next entry is drawn, because archives are streamed.
    read: Callable[[], ImageData]


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in LITTER


def check_size(file: File, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(
            f"{file} takes {size:,} bytes, and the limit for one file is {MAX_FILE_BYTES:,}. "
            "Shrink or remove it."
        )
