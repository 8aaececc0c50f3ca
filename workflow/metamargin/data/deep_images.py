"""Finding the stores in which release 0.1 scaled images of more than 8 bits wrongly.

Such a dataset gets a new name, and so new runs. Planning asks, so this needs no Pillow.
"""

import struct
from contextlib import suppress
from pathlib import Path
from typing import IO

from metamargin.data.store_check import IMAGES, INDEX, images_in
from metamargin.storage.integrity import passes, record_in

BITS_PER_SAMPLE = 258


def is_deep(file: IO[bytes]) -> bool:
    """Return whether a PNG or TIFF file's header says that it is grey, with more than 8 bits."""
    file.seek(0)
    start = file.read(26)
    if start.startswith(b"\x89PNG"):
        return start[24:] == b"\x10\x00"
    if order := {b"II*\0": "<", b"MM\0*": ">"}.get(start[:4]):
        with suppress(struct.error):
            file.seek(*struct.unpack(f"{order}I", start[4:8]))
            (count,) = struct.unpack(f"{order}H", file.read(2))
            tags = struct.iter_unpack(f"{order}HHIHH", file.read(12 * count))
            return any((tag, n) == (BITS_PER_SAMPLE, 1) and x > 8 for tag, _, n, x, _ in tags)
    return False


def was_scaled_well(folder: Path) -> bool:
    """Return whether a folder has a store with bright greys, and no image all black or white."""
    index = record_in(folder / INDEX, "store")

    def has_greys(path: Path) -> bool:
        assert index
        levels = [set(pixels) for pixels in images_in(path, index)]
        bright = any(not each.isdisjoint(range(128, 255)) for each in levels)
        return bright and not any(each <= {0, 1} or each <= {0, 255} for each in levels)

    return index is not None and passes(folder / IMAGES, has_greys, "greys")
