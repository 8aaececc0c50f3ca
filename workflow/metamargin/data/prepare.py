"""Decode a dataset's sources into an image store."""

import logging
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from metamargin.data import store
from metamargin.data.decode import decode, longer_side
from metamargin.data.sources import Example, Source
from metamargin.errors import UserError

log = logging.getLogger(__name__)

#: Images that a thread takes at a time: handing over a single small one costs more than it saves.
BATCH = 8


def prepare(
    sources: Sequence[Path],
    folder: Path,
    *,
    dataset: str,
    layout: str,
    store_size: int,
    threads: int,
) -> None:
    """Write the store in `folder`, unless it is complete. `dataset` is the name in the config."""

    def read() -> store.Contents:
        source = Source(sources, layout)
        if source.strays:
            log.info(
                f"{dataset}: left out {len(source.strays):,} images that belong to no class, "
                f"such as {source.strays[0]}."
            )
        side = _side(source.examples(), store_size)
        pictures = tqdm(
            _decoded(source.examples(), side, threads),
            desc=f"Preparing {dataset}",
            total=len(source),
            unit=" images",
            mininterval=0.1 if sys.stderr.isatty() else 30,
        )
        return store.Contents(source.names, source.parts, side, pictures)

    try:
        store.write(folder, read)
    except UserError as error:
        raise UserError(f"datasets.{dataset}.source: {error}") from error
    _describe(store.Store.open(folder), dataset)


def _side(examples: Iterable[Example], limit: int) -> int:
    """The longest side of any image, up to `limit`. Storing more would add no detail."""
    side = 0
    for example in examples:
        side = max(side, longer_side(example.data, example.where))
        if side >= limit:
            return limit
    return side


def _decoded(examples: Iterator[Example], side: int, threads: int) -> Iterator[store.Picture]:
    def work(batch: list[Example]) -> list[store.Picture]:
        return [store.Picture(e.label, e.name, *decode(e.data, e.where, side)) for e in batch]

    # Executor.map would read the whole source into memory before it yields anything.
    pending: deque[Future[list[store.Picture]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        while batch := list(islice(examples, BATCH)):
            pending.append(pool.submit(work, batch))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def _describe(prepared: store.Store, dataset: str) -> None:
    count, side = prepared.images.shape[:2]
    log.info(f"{dataset}: {count:,} images in {len(prepared.classes):,} classes, at {side}×{side}.")
    if prepared.duplicates:
        labels = [label for label, rows in prepared.classes.items() for _ in rows]
        log.info(f"{dataset}: keeping {len(prepared.duplicates):,} groups of identical images:")
        for group in prepared.duplicates:
            log.info("  " + " = ".join(f"{labels[row]}/{prepared.names[row]}" for row in group))
