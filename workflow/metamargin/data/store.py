"""The image store: a dataset decoded once into a memory-mapped array that jobs share."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metamargin.data.notes import Note
from metamargin.data.store_check import IMAGES, INDEX, READER, checksum_of
from metamargin.errors import UserError
from metamargin.storage.files import atomic, read_record, remove_leftovers, write_record
from metamargin.storage.locks import locked

#: By how many of 255 levels two libraries' decodings of one image may differ, on average.
ROUNDING = 2


@dataclass(frozen=True)
class Store:
    """A prepared dataset: its decoded images, and their index."""

    #: uint8 (N, S, S, 3). Every image is squashed to a square.
    images: np.ndarray
    #: (N, 2): the width and height that each image has in its source.
    sizes: np.ndarray
    #: Each image's file name in its source.
    names: list[str]
    #: Each class's rows. Classes are sorted by name, and their images by file name.
    classes: dict[str, range]
    #: Each class's split ("train", "validation" or "test"), where the source gives one.
    parts: dict[str, str]
    #: Groups of rows with identical pixels.
    duplicates: list[list[int]]
    #: The median shorter side of the source's images.
    source_side: int
    #: The splits of each class that the source puts in several. Its images are pooled.
    overlaps: dict[str, list[str]] = field(default_factory=dict)
    #: The images that were skipped, as `class/name`.
    unreadable: list[str] = field(default_factory=list)
    #: How the source was read.
    notes: list[Note] = field(default_factory=list)
    #: The values that became black and white, if some images have more than 8 bits.
    levels: tuple[float, float] | None = None
    #: A hash of each image's file, where that is known.
    digests: list[str] = field(default_factory=list)

    @classmethod
    def open(cls, folder: Path) -> "Store":
        """Map the store in a folder into memory."""
        advice = "Run the workflow again, which prepares the dataset anew."
        if not (folder / INDEX).is_file():
            raise UserError(f"{folder} holds no finished image store. {advice}")
        index = read_record(folder / INDEX, "store")
        try:
            # Copy-on-write, because torch warns of an array that is read-only.
            images = np.load(folder / IMAGES, mmap_mode="c")
        except (FileNotFoundError, EOFError, ValueError):
            images = None
        if images is None or images.shape != (len(index["names"]), *[index["side"]] * 2, 3):
            raise UserError(f"{folder / IMAGES} is missing, cut off or damaged. {advice}")
        sizes = np.array(index["sizes"], dtype=np.int64)
        return cls(
            images=images,
            sizes=sizes,
            names=index["names"],
            classes={label: range(*rows) for label, rows in index["classes"].items()},
            parts=index["parts"],
            duplicates=index["duplicates"],
            source_side=int(np.median(sizes.min(axis=1))),
            overlaps=index["overlaps"],
            unreadable=index["unreadable"],
            notes=[Note(*note) for note in index.get("notes", [])],
            levels=index.get("levels"),
            digests=index.get("digests", []),
        )

    def agrees_with(self, other: "Store") -> bool:
        """Say whether two stores have the same classes and images, but for a decoder's rounding."""
        if (self.classes, self.images.shape) != (other.classes, other.images.shape):
            return False
        pairs = zip(self.images, other.images, strict=True)
        return all(np.abs(ours.astype(int) - theirs).mean() <= ROUNDING for ours, theirs in pairs)


class Picture(NamedTuple):
    """A decoded image with its class."""

    label: str
    name: str
    #: uint8 (S, S, 3).
    pixels: np.ndarray
    #: Width and height in the source.
    size: tuple[int, int]
    #: A hash of its file.
    digest: str = ""


class Contents(NamedTuple):
    """What is written into a store."""

    #: Each class's file names.
    names: Mapping[str, Sequence[str]]
    parts: Mapping[str, str]
    side: int
    #: One for each name, in any order.
    pictures: Iterable[Picture]
    overlaps: Mapping[str, Sequence[str]] = {}
    unreadable: Sequence[str] = ()
    #: Read after the last picture, so decoding can add to them.
    notes: Sequence[Note] = ()
    #: Called after the last picture, likewise.
    levels: Callable[[], tuple[float, float] | None] = lambda: None


def write(folder: Path, read: Callable[[], Contents]) -> None:
    """Store what `read` returns. If the store is complete, `read` is not even called."""
    if (folder / INDEX).exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / ".lock", "preparing this dataset"):
        if not (folder / INDEX).exists():
            remove_leftovers(folder)
            _write(folder, read())


def write_arrays(folder: Path, classes: Mapping[str, np.ndarray], parts: Mapping[str, str]) -> None:
    """Store ready images, given as one uint8 (n, S, S, 3) array for each class."""
    side = next(iter(classes.values())).shape[1]
    names = {label: [f"{i:06d}" for i in range(len(classes[label]))] for label in classes}
    pictures = (
        Picture(label, name, pixels, (side, side))
        for label, images in classes.items()
        for name, pixels in zip(names[label], images, strict=True)
    )
    write(folder, lambda: Contents(names, parts, side, pictures))


def _write(folder: Path, contents: Contents) -> None:
    rows: dict[tuple[str, str], int] = {}
    classes = {}
    for label in sorted(contents.names):
        start = len(rows)
        for name in sorted(contents.names[label]):
            rows[label, name] = len(rows)
        classes[label] = [start, len(rows)]

    shape = (contents.side, contents.side, 3)
    sizes = np.zeros((len(rows), 2), dtype=np.int64)
    alike, checksum, digests = defaultdict(list), 0, [""] * len(rows)
    # Plain writes, since a full disk kills a process that writes through a memory map.
    with atomic(folder / IMAGES) as temporary, temporary.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(rows), *shape)}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()
        for label, name, pixels, size, digest in contents.pictures:
            if pixels.shape != shape or pixels.dtype != np.uint8:
                raise ValueError(f"{label}/{name} is {pixels.dtype} {pixels.shape}, not {shape}")
            row, data = rows[label, name], pixels.tobytes()
            file.seek(start + row * len(data))
            file.write(data)
            sizes[row], digests[row] = size, digest
            checksum += checksum_of(row, data)
            alike[hashlib.sha256(data).digest()].append(row)
        if missing := [key for key, row in rows.items() if not sizes[row, 0]]:
            raise UserError(
                f"{'/'.join(missing[0])} vanished from its source while it was being read. "
                "Run again once the source has stopped changing."
            )

    index = {
        "reader": READER,
        "side": contents.side,
        "classes": classes,
        "parts": dict(sorted(contents.parts.items())),
        "overlaps": dict(sorted(contents.overlaps.items())),
        "unreadable": sorted(contents.unreadable),
        "notes": list(contents.notes),
        "duplicates": sorted(sorted(group) for group in alike.values() if len(group) > 1),
        "names": [name for _, name in rows],
        "sizes": sizes.tolist(),
        "checksum": checksum,
        "levels": contents.levels(),
        "digests": digests,
    }
    write_record(folder / INDEX, "store", index)
