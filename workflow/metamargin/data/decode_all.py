"""Decode every image of a source, on several threads."""

import hashlib
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from tqdm import tqdm

from metamargin.data.decode import NeedsLevels, decode
from metamargin.data.sources.source import Example, Source
from metamargin.data.store import Picture
from metamargin.errors import UserError

#: Images that a thread takes at a time: handing over a single small one costs more than it saves.
BATCH = 8


class Unreadable(NamedTuple):
    """An image that could not be decoded."""

    label: str
    name: str
    #: Names the file, and says what is wrong with it.
    problem: str


Decoded = Picture | Unreadable


def decode_all(source: Source, side: int, threads: int, title: str) -> Iterator[Decoded]:
    """Yield the source's images in its order, under a progress bar that shows `title`."""
    patience = 0.1 if sys.stderr.isatty() else 30
    decoded = _in_threads(source, side, threads)
    yield from tqdm(
        decoded, title, len(source), unit=" images", mininterval=patience, delay=patience
    )


def _in_threads(source: Source, side: int, threads: int) -> Iterator[Decoded]:
    examples = source.examples()

    def work(batch: list[Example]) -> list[Decoded]:
        return [_decoded(example, side, source) for example in batch]

    # Executor.map would read the whole source into memory before it yields anything.
    pending: deque[Future[list[Decoded]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        while batch := list(islice(examples, BATCH)):
            pending.append(pool.submit(work, batch))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def _decoded(example: Example, side: int, source: Source) -> Decoded:
    label, name, where, data = example
    try:
        try:
            pixels, size = decode(data, where, side, source.levels)
        except NeedsLevels:
            pixels, size = decode(data, where, side, source.find_levels())
        return Picture(label, name, pixels, size, hashlib.sha256(bytes(data)).hexdigest()[:16])
    except UserError as error:
        return Unreadable(example.label, example.name, str(error))
