"""Identical images, which make an accuracy too high.

Planning asks too, so this reads a store's files with only the standard library.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from metamargin.data.layout import FOLDERS, Layout
from metamargin.data.notes import Note
from metamargin.data.store_check import IMAGES, INDEX, stored_pixels
from metamargin.storage.files import read_record

#: Benchmarks have a few copies, which everyone's results include. Above this share they are marked.
USUAL_SHARE = 0.01


class Part(NamedTuple):
    """The classes of one split."""

    #: Their store's folder.
    folder: Path
    classes: Sequence[str]
    drops_copies: bool


class Copies(NamedTuple):
    """The copies in a dataset."""

    #: Each split's rows that are left out.
    left_out: dict[str, list[int]]
    #: How many test images stay, although they also train or validate.
    shared: int


def find(parts: Mapping[str, Part]) -> Copies:
    """Find the copies among splits that are given in the order training, validation, test.

    Of identical images the first stays. A split that keeps its copies goes before the others.
    """
    marks = _marks({part.folder for part in parts.values()})
    seen: set[object] = set()
    kept: dict[str, list[set[object]]] = {name: [] for name in parts}
    left_out: dict[str, list[int]] = {name: [] for name in parts}
    for name, part in sorted(parts.items(), key=lambda item: item[1].drops_copies):
        for label in part.classes:
            for row, own in marks[part.folder][label]:
                if part.drops_copies and not seen.isdisjoint(own):
                    left_out[name].append(row)
                else:
                    kept[name].append(own)
                seen |= own
    trained = {mark for name in kept if name != "test" for own in kept[name] for mark in own}
    return Copies(left_out, sum(not trained.isdisjoint(own) for own in kept["test"]))


def _marks(folders: set[Path]) -> dict[Path, dict[str, list[tuple[int, set[object]]]]]:
    """Return each store's rows by class, each with marks that only identical images share.

    A store lists its own identical pixels. Two stores are compared by the hashes of their images'
    files, and by their pixels if those have one size.
    """
    indexes = {folder: read_record(folder / INDEX, "store") for folder in folders}
    by_pixels = len(folders) > 1 and len({index["side"] for index in indexes.values()}) == 1
    marks = {}
    for folder, index in indexes.items():
        rows: dict[int, set[object]] = {}
        for number, group in enumerate(index["duplicates"]):
            rows |= {row: {(folder, number)} for row in group}
        hashes: list[Iterable[object]] = [index.get("digests", [])] if len(folders) > 1 else []
        if by_pixels:
            images = stored_pixels(folder / IMAGES, index)
            hashes.append(hashlib.sha256(pixels).digest() for pixels in images)
        for column in hashes:
            for row, mark in enumerate(column):
                rows.setdefault(row, set()).update([mark] if mark else [])
        marks[folder] = {
            label: [(row, rows[row]) for row in range(*ends) if row in rows]
            for label, ends in index["classes"].items()
        }
    return marks


def note_left_out(copies: int) -> Iterator[Note]:
    """Yield a note on the number of copies that are left out, if there are any."""
    if copies:
        yield Note(f"Left out as copies of other images: {copies:,}.", affects_results=True)


def note_kept(groups: Iterable[Sequence[str]], images: int, layout: Layout) -> Iterator[Note]:
    """Yield a note on the copies within classes, given the class of each member of each group."""
    if copies := sum(len(group) - len(set(group)) for group in groups):
        text = (
            f"Copies of another image of the same class: {copies:,} of {images:,}. A query can "
            "then be its own support, which raises accuracy. `drop_duplicates: true` leaves them "
            "out."
        )
        yield Note(text, layout.name == FOLDERS.name or copies > USUAL_SHARE * images)
