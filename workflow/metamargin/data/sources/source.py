"""One dataset's sources, listed once and then streamed as labelled images."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from metamargin.data.decode import ImageData, Levels, levels_of
from metamargin.data.layout import FOLDERS, Layout
from metamargin.data.notes import Note
from metamargin.data.sources.archive import archive_entries
from metamargin.data.sources.entry import PICKLE_SUFFIXES, Entry
from metamargin.data.sources.listing import Listing
from metamargin.data.sources.origins import is_loose, loose_entries, origins
from metamargin.data.sources.parquet import parquet_entries
from metamargin.data.sources.pickles import pickle_entries


class Example(NamedTuple):
    """A labelled image that is yet to be decoded."""

    label: str
    name: str
    #: The image's full path, for messages.
    where: str
    data: ImageData


class Source(Listing):
    """A listing whose images can be read."""

    def __init__(self, paths: Sequence[Path], layout: Layout = FOLDERS) -> None:
        layout = layout.read_with(layout.reading.settings)
        self._origins, self._lock = origins(paths, layout.bundles), threading.Lock()
        #: The one scale of its images of more than 8 bits, once one of those has been met.
        self.levels: Levels | None = None
        super().__init__(paths, _entries(self._origins, layout), layout)

    def examples(self) -> Iterator[Example]:
        """Yield every labelled image, in the order that is fastest to read."""
        waiting = dict(self.labels)
        for entry in _entries(self._origins, self.layout):
            if label := waiting.pop(entry.file, None):
                yield Example(label.name, label.image, str(entry.file), entry.read())

    def find_levels(self) -> Levels | None:
        """Return `levels`, which takes a pass over all the images the first time."""
        with self._lock:
            if not self.levels:
                self.levels = levels_of((image.where, image.data) for image in self.examples())
                text = "Images of more than 8 bits share one scale: {:,g} is black, {:,g} white."
                self.notes.append(Note(text.format(*self.levels or ()), affects_results=True))
        return self.levels


def recognise(paths: Sequence[Path], layouts: Iterable[Layout]) -> Layout:
    """Return the first layout that recognises the sources' files, or else plain folders."""
    entries = _entries(origins(paths), FOLDERS)
    found = [entry.file for entry in entries if not (entry.label or entry.file.is_table)]
    return next((layout for layout in layouts if layout.recognises(found)), FOLDERS)


def _entries(paths: Sequence[Path], layout: Layout) -> Iterator[Entry]:
    for entry in _files(paths, layout):
        yield from layout.unbundle(entry) if entry.file.name in layout.bundles else [entry]


def _files(paths: Sequence[Path], layout: Layout) -> Iterator[Entry]:
    taken: set[tuple[str, ...]] = set()
    for path in paths:
        suffix = path.suffix.lower()
        if is_loose(path):
            yield from loose_entries(path, paths, layout)
        elif suffix in PICKLE_SUFFIXES:
            yield from pickle_entries(path)
        elif suffix != ".parquet":
            yield from archive_entries(path, layout.bundles, layout.reading)
        elif (classes := layout.parquet_classes(path)) is not None:
            yield from parquet_entries(path, classes, layout, taken)
