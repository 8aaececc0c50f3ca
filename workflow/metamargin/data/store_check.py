"""Whether a store is whole. Planning asks, so this needs only the standard library."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from metamargin.storage.integrity import passes, record_in

IMAGES = "images.npy"
#: Written last, so a store that has it was once complete.
INDEX = "index.json"


def checksum_of(row: int, pixels: bytes) -> int:
    """Return one image's term of the store's checksum: a sum, as images come in any order."""
    return zlib.crc32(pixels, row)


def is_whole(folder: Path) -> bool:
    """Say whether a store has its index, and the pixels that were written with it."""
    index = record_in(folder / INDEX, "store")
    return index is not None and passes(folder / IMAGES, lambda path: _matches(path, index))


def images_in(path: Path, index: dict[str, Any]) -> Iterator[bytes]:
    """Yield the pixels of each of a store's images."""
    size = 3 * index["side"] ** 2
    with path.open("rb") as file:
        file.seek(10 + int.from_bytes(file.read(10)[8:], "little"))  # past NumPy's header
        for _ in index["names"]:
            if len(pixels := file.read(size)) < size:
                raise ValueError(f"{path} is cut off")
            yield pixels


def _matches(path: Path, index: dict[str, Any]) -> bool:
    checksum, black = 0, set()
    for row, pixels in enumerate(images_in(path, index)):
        checksum += checksum_of(row, pixels)
        black |= {row} if pixels == bytes(len(pixels)) else set()
    if "checksum" in index:
        return checksum == index["checksum"]
    # Release 0.1 kept none. Images that were black from the start are listed as duplicates.
    return len(black) < 2 or any(black == {*group} for group in index["duplicates"])
