"""Identical images, where they make an accuracy too high."""

import hashlib
from collections.abc import Iterable, Sequence

from metamargin.data.layout import FOLDERS, Layout
from metamargin.data.notes import Note
from metamargin.data.store import Store

#: Benchmarks have a few copies, which everyone's results include. Above this share they are marked.
USUAL_SHARE = 0.01


def within_classes(groups: Iterable[Sequence[str]], images: int, layout: Layout) -> list[Note]:
    """Return a note on the copies within classes, given the class of each member of each group."""
    if not (copies := sum(len(group) - len(set(group)) for group in groups)):
        return []
    text = (
        f"Copies of another image of the same class: {copies:,} of {images:,}. A query can then be "
        "its own support, which raises accuracy. `drop_duplicates: true` leaves them out."
    )
    return [Note(text, layout.name == FOLDERS.name or copies > USUAL_SHARE * images)]


def within_store(store: Store, parts: dict[str, list[str]]) -> int:
    """Return how many test images are copies of training or validation images."""
    part_of = {row: part for part in parts for name in parts[part] for row in store.classes[name]}
    groups = ([part_of.get(row) for row in group] for group in store.duplicates)
    return sum(members.count("test") for members in groups if {"train", "validation"} & {*members})


def across_stores(first: Store, second: Store, parts: dict[str, list[str]]) -> int:
    """Return how many test images of `second` have the pixels or the file of one that trains."""
    same_side = first.images.shape[1] == second.images.shape[1]

    def marks(store: Store, row: int) -> set[object]:
        pixels = same_side and hashlib.sha256(store.images[row].tobytes()).digest()
        return {*filter(None, (pixels, *store.digests[row : row + 1]))}

    def rows(store: Store, part: str) -> Iterable[int]:
        return (row for name in parts[part] for row in store.classes[name])

    seen = {mark for row in rows(first, "train") for mark in marks(first, row)}
    seen |= {mark for row in rows(second, "validation") for mark in marks(second, row)}
    return sum(not seen.isdisjoint(marks(second, row)) for row in rows(second, "test"))
