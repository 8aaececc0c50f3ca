"""One dataset's sources, listed once and then streamed as labelled images."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from metamargin.data.decode import ImageData
from metamargin.data.shares import PARTS
from metamargin.data.sources.archive import ARCHIVE_SUFFIX, archive_entries
from metamargin.data.sources.entry import Entry, File
from metamargin.data.sources.folder import folder_entries, walk
from metamargin.data.sources.labels import Labels, label_cub, label_folders
from metamargin.data.sources.mini_imagenet import label_mini_imagenet, mini_imagenet_parts
from metamargin.data.sources.parquet import parquet_entries
from metamargin.data.sources.pickles import pickle_entries
from metamargin.errors import UserError

LAYOUTS = {"mini_imagenet": label_mini_imagenet, "cub": label_cub, "folders": label_folders}
PICKLE_SUFFIXES = (".pkl", ".pickle")


class Example(NamedTuple):
    label: str
    name: str
    #: The image's full path, for messages.
    where: str
    data: ImageData


class Source:
    """Creating one reads every file name and checks the labels, so mistakes show early."""

    def __init__(self, paths: Sequence[Path], layout: str) -> None:
        self._layout = layout
        self._origins = list(dict.fromkeys(found for path in paths for found in _origins(path)))
        images, tables = [], {}
        for file, read in self._entries():
            if file.is_table:
                tables[file] = bytes(read())
            else:
                images.append(file)
        self._labels = LAYOUTS[layout](images, tables)
        if not self._labels:
            raise UserError(
                f"Found no {'class folders' if images else 'images'} in "
                f"{', '.join(map(str, paths))}. Give a folder or an archive with one folder of "
                "images for each class. Archives and pickles inside an archive are not opened."
            )
        found = _parts(self._labels)
        #: Each class's part, where the source gives it one.
        self.parts = {name: parts[0] for name, parts in found.items() if len(parts) == 1}
        #: The parts of each class that is in several.
        self.overlaps = {name: parts for name, parts in found.items() if len(parts) > 1}
        for file, label in self._labels.items():
            # Parts that each number their images from 0 must not collide when pooled.
            if label.part and label.name in self.overlaps:
                self._labels[file] = label._replace(image=f"{label.part}/{label.image}")
        #: Each class's image names.
        self.names = _names(images, self._labels)
        #: Images that belong to no class.
        self.strays = [file for file in images if file not in self._labels]

    def __len__(self) -> int:
        return len(self._labels)

    def examples(self) -> Iterator[Example]:
        """Every labelled image, in the order that is fastest to read."""
        for file, read in self._entries():
            if label := self._labels.get(file):
                yield Example(label.name, label.image, str(file), read())

    def drop(self, images: Collection[tuple[str, str]]) -> None:
        """Leave out images, each given by its class and name."""
        kept = {f: to for f, to in self._labels.items() if (to.name, to.image) not in images}
        names = _names(list(kept), kept)
        if emptied := sorted(self.names.keys() - names.keys()):
            raise UserError(
                f"No image of the class '{emptied[0]}' can be read. Replace them, or remove it."
            )
        self._labels, self.names = kept, names

    def _entries(self) -> Iterator[Entry]:
        for path in self._origins:
            suffix = path.suffix.lower()
            if path.is_dir():
                yield from folder_entries(path)
            elif suffix in PICKLE_SUFFIXES:
                yield from pickle_entries(path)
            elif suffix != ".parquet":
                yield from archive_entries(path)
            elif self._layout != "mini_imagenet":
                yield from parquet_entries(path)
            # Hugging Face's test files hold further images, which are not among the 60,000.
            elif not path.name.startswith("test-"):
                yield from parquet_entries(path, sorted(mini_imagenet_parts()))


def _origins(path: Path) -> list[Path]:
    """The path itself and, if it is a folder without folders of images, the archives in it."""
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if not path.is_dir():
        return [path]
    # An archive that was unpacked in place must not count twice.
    if any(file.folders and not file.is_table for file, _ in folder_entries(path)):
        return [path]
    return [path, *filter(_holds_images, walk(path))]


def _holds_images(path: Path) -> bool:
    is_archive = bool(ARCHIVE_SUFFIX.search(path.name))
    return is_archive or path.suffix.lower() in (".parquet", *PICKLE_SUFFIXES)


def _names(images: Sequence[File], labels: Labels) -> dict[str, list[str]]:
    found: dict[str, dict[str, File]] = defaultdict(dict)
    for file in filter(labels.__contains__, images):
        label, _, name = labels[file]
        if name in found[label]:
            raise UserError(
                f"The class '{label}' has two images called {name}: {found[label][name]} and "
                f"{file}. Give only one copy of the dataset, or rename one of the two."
            )
        found[label][name] = file
    return {label: list(files) for label, files in found.items()}


def _parts(labels: Labels) -> dict[str, list[str]]:
    parts = defaultdict(set)
    for name, part, _ in labels.values():
        if part:
            parts[name].add(part)
    return {name: sorted(found, key=PARTS.index) for name, found in parts.items()}
