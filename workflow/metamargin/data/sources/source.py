"""One dataset's sources, listed once and then streamed as labelled images."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from metamargin.data.decode import ImageData
from metamargin.data.sources.archive import archive_entries
from metamargin.data.sources.entry import Entry
from metamargin.data.sources.listing import Listing
from metamargin.data.sources.origins import PICKLE_SUFFIXES, is_loose, loose_entries, origins
from metamargin.data.sources.parquet import parquet_entries
from metamargin.data.sources.pickles import pickle_entries
from metamargin.datasets.mini_imagenet import mini_imagenet_parts


class Example(NamedTuple):
    label: str
    name: str
    #: The image's full path, for messages.
    where: str
    data: ImageData


class Source(Listing):
    def __init__(self, paths: Sequence[Path], layout: str | None) -> None:
        self._origins = origins(paths)
        super().__init__(paths, self._entries(layout), layout)
        # The layout decides which Parquet files are read.
        if not layout and any(path.suffix.lower() == ".parquet" for path in self._origins):
            super().__init__(paths, self._entries(self.layout), self.layout)

    def examples(self) -> Iterator[Example]:
        """Every labelled image, in the order that is fastest to read."""
        waiting = dict(self.labels)
        for entry in self._entries(self.layout):
            if label := waiting.pop(entry.file, None):
                yield Example(label.name, label.image, str(entry.file), entry.read())

    def _entries(self, layout: str | None) -> Iterator[Entry]:
        for path in self._origins:
            suffix = path.suffix.lower()
            if is_loose(path):
                yield from loose_entries(path, self._origins)
            elif suffix in PICKLE_SUFFIXES:
                yield from pickle_entries(path)
            elif suffix != ".parquet":
                yield from archive_entries(path)
            elif layout != "mini_imagenet":
                yield from parquet_entries(path)
            # Hugging Face's test files hold further images, which are not among the 60,000.
            elif not path.name.startswith("test-"):
                yield from parquet_entries(path, sorted(mini_imagenet_parts()))
