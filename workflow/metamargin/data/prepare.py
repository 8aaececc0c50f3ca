"""Decode a dataset's sources into an image store."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from metamargin.data import store
from metamargin.data.copies import note_left_out
from metamargin.data.decode import Levels, longer_side
from metamargin.data.decode_all import Unreadable, decode_all
from metamargin.data.layout import Layout
from metamargin.data.notes import log_notes
from metamargin.data.reading import blamed_on
from metamargin.data.sources.source import Example, Source
from metamargin.errors import UnreadableImage, UserError

log = logging.getLogger(__name__)


def prepare(
    sources: Sequence[Path],
    folder: Path,
    *,
    dataset: str,
    layout: Layout,
    store_size: int,
    threads: int,
    skip_unreadable: bool = False,
    levels: Levels | None = None,
) -> None:
    """Write the store in `folder`, unless it is complete. `dataset` is the name in the config."""

    def read() -> store.Contents:
        source = Source(sources, layout)
        source.refuse_empty_classes()
        source.levels = levels
        # The store's rows are laid out before it is filled, so skipping takes a pass of its own.
        unreadable = _drop_unreadable(source, dataset, threads) if skip_unreadable else []
        side = store_side(source.examples(), store_size)
        if layout.reading.drop_duplicates:
            _drop_duplicates(source, side, dataset, threads)
        pictures = _pictures(source, side, dataset, threads)
        contents = store.Contents(
            source.names, source.parts, side, pictures, source.overlaps, unreadable, source.notes
        )
        return layout.extend(contents._replace(levels=lambda: source.levels))

    with blamed_on(dataset):
        store.write(folder, read)
    _describe(store.Store.open(folder), dataset)


def store_side(examples: Iterable[Example], limit: int) -> int:
    """The longest side of any image, up to `limit`. Storing more would add no detail."""
    side = 0
    for example in examples:
        with suppress(UserError):  # decoding reports it
            side = max(side, longer_side(example.data, example.where))
        if side >= limit:
            break
    return min(side, limit) or limit


def _drop_unreadable(source: Source, dataset: str, threads: int) -> list[str]:
    found = decode_all(source, 1, threads, f"Checking {dataset}")
    unreadable = [image for image in found if isinstance(image, Unreadable)]
    for image in unreadable:
        log.info(f"{dataset}: skipped an image. {image.problem}")
    source.drop({(image.label, image.name) for image in unreadable})
    return [f"{image.label}/{image.name}" for image in unreadable]


def _drop_duplicates(source: Source, side: int, dataset: str, threads: int) -> None:
    """Of each group of identical images, keep the first by class and name."""
    alike = defaultdict(list)
    for image in _pictures(source, side, dataset, threads):
        alike[hashlib.sha256(image.pixels.tobytes()).digest()].append((image.label, image.name))
    if copies := {image for group in alike.values() for image in sorted(group)[1:]}:
        source.drop(copies)
        source.notes.extend(note_left_out(len(copies)))


def _pictures(source: Source, side: int, dataset: str, threads: int) -> Iterator[store.Picture]:
    for image in decode_all(source, side, threads, f"Preparing {dataset}"):
        if isinstance(image, Unreadable):
            raise UnreadableImage(image.problem)
        yield image


def _describe(prepared: store.Store, dataset: str) -> None:
    count, side = prepared.images.shape[:2]
    log.info(f"{dataset}: {count:,} images in {len(prepared.classes):,} classes, at {side}×{side}.")
    log_notes(dataset, prepared.notes)
    if prepared.duplicates:
        labels = [label for label, rows in prepared.classes.items() for _ in rows]
        log.info(f"{dataset}: {len(prepared.duplicates):,} groups of identical images:")
        for group in prepared.duplicates:
            log.info("  " + " = ".join(f"{labels[row]}/{prepared.names[row]}" for row in group))
