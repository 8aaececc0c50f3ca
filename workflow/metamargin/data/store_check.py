"""Whether a store is whole and current. Planning asks, so this needs only the standard library."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from metamargin.storage.integrity import passes, record_in

IMAGES = "images.npy"
#: Written last, so a store that has it was once complete.
INDEX = "index.json"
#: The version of the code that reads sources. Raise it if a source may now give other images.
READER = 3
#: The last of those versions to change how images are decoded. Later ones changed only labels.
DECODER = 2


def checksum_of(row: int, pixels: bytes) -> int:
    """Return one image's term of the store's checksum: a sum, as images come in any order."""
    return zlib.crc32(pixels, row)


def is_whole(folder: Path) -> bool:
    """Say whether a store has its index, and the pixels that were written with it."""
    index = record_in(folder / INDEX, "store")
    return index is not None and passes(folder / IMAGES, lambda path: _matches(path, index))


def has_older_reader(folder: Path, *, labels_known: bool = False) -> bool:
    """Say whether a store was made by an earlier reader. The first one left no checksum.

    If the store's name vouches for its labels, only a change in decoding counts.
    """
    index = record_in(folder / INDEX, "store")
    needed = DECODER if labels_known else READER
    return index is not None and index.get("reader", 2 if "checksum" in index else 1) < needed


def stored_pixels(path: Path, index: dict[str, Any]) -> Iterator[bytes]:
    """Yield each image's bytes from a store's array."""
    with path.open("rb") as file:
        file.seek(10 + int.from_bytes(file.read(10)[8:], "little"))  # past NumPy's header
        for _ in index["names"]:
            yield file.read(3 * index["side"] ** 2)


def _matches(path: Path, index: dict[str, Any]) -> bool:
    size, checksum, black = 3 * index["side"] ** 2, 0, set()
    for row, pixels in enumerate(stored_pixels(path, index)):
        if len(pixels) < size:
            return False
        checksum += checksum_of(row, pixels)
        if pixels == bytes(size):
            black.add(row)
    if "checksum" in index:
        return checksum == index["checksum"]
    # The first reader kept none. Images that were black from the start are listed as duplicates.
    return len(black) < 2 or any(black == {*group} for group in index["duplicates"])
