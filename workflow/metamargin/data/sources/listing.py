"""A dataset's classes and the names of their images, found without reading an image."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from metamargin.data.layout import FOLDERS, Layout
from metamargin.data.notes import Note
from metamargin.data.sources.entry import Entry, File, Labels
from metamargin.data.sources.labels import empty_classes, is_flat
from metamargin.data.sources.readers import from_files
from metamargin.data.split_fractions import PARTS
from metamargin.errors import UserError


class Listing:
    """Each image's class and split. Creating one checks the labels, so mistakes show early."""

    def __init__(self, paths: Sequence[Path], entries: Iterable[Entry], layout: Layout) -> None:
        """Label the `entries` of the sources `paths`."""
        images, folders, tables = [], [], {}
        listed: Labels = {}
        named = {*map(File.of, paths)}
        for entry in entries:
            file, read, _, label = entry
            if label:
                if listed.setdefault(file, label) != label:
                    raise UserError(f"{file} is listed in two files. Remove it from one.")
            elif file.is_folder:
                folders.append(file)
            elif file.is_table:
                tables[file] = bytes(read()) if file in named else layout.content_of(entry)
                folders.append(file._replace(name=""))
            else:
                images.append(file)
        self.layout = layout
        # A file of labels that is given beside folders or archives labels their images.
        given = {table: tables[table] for table in map(File.of, paths) if table in tables}
        listed |= from_files(images, given, layout.reading)
        found = layout.label(images, tables) if images and not given else {}
        self.labels = layout.standardise(found) | layout.standardise(listed)
        if images and not self.labels and (depth := layout.reading.class_depth):
            raise UserError(f"No image lies {depth} folders down. Lower `class_depth`.")
        if not self.labels:
            raise UserError(
                f"Found no {'class folders' if images else 'images'} in "
                f"{', '.join(map(str, paths))}. Give a folder or an archive with one folder of "
                "images for each class, or a CSV file with the columns `file,label`. Archives and "
                "pickles inside an archive are not opened."
            )
        parts = _parts(self.labels)
        #: Each class's split, where the source gives it one.
        self.parts = {name: splits[0] for name, splits in parts.items() if len(splits) == 1}
        #: The splits of each class that is in several.
        self.overlaps = {name: splits for name, splits in parts.items() if len(splits) > 1}
        for file, label in self.labels.items():
            # Splits that each number their images from 0 must not collide when pooled.
            if label.part and label.name in self.overlaps:
                self.labels[file] = label._replace(image=f"{label.part}/{label.image}")
        #: Each class's image names.
        self.names = _names([*listed, *(f for f in images if f not in listed)], self.labels)
        #: Images that belong to no class.
        self.strays = [file for file in images if file not in self.labels]
        #: Folders beside the class folders that hold no image.
        self.empty = empty_classes(folders, [*images, *filter(tables.get, tables)], found)
        #: How the source was read. Decoding may add to them.
        self.notes = [*layout.reading.notes, *self._notes(bool(found) and not is_flat(images))]

    def __len__(self) -> int:
        return len(self.labels)

    def _notes(self, is_nested: bool) -> Iterator[Note]:
        if self.strays:
            is_own = self.layout.name == FOLDERS.name
            text = (
                f"Images that belong to no class are left out: {len(self.strays):,}, such as "
                f"{min(self.strays).path}."
            )
            if is_own and is_nested and not min(self.strays).is_untagged:
                text += " `class_depth` says how many folders down a class is."
            yield Note(text, affects_results=is_own)
        seen: dict[str, str] = {}
        for name in sorted(self.names):
            spelling = unicodedata.normalize("NFKC", name).casefold().rstrip(". ")
            if (other := seen.setdefault(spelling, name)) != name:
                yield Note(f"'{other}' and '{name}' count as two classes.", affects_results=True)

    def refuse_empty_classes(self) -> None:
        """Raise an error if a class folder holds no image."""
        if self.empty:
            raise UserError(
                f"No images in the class folder {', nor in '.join(map(str, self.empty[:10]))}. "
                "Add images, or remove the empty folder."
            )

    def drop(self, images: Collection[tuple[str, str]]) -> None:
        """Leave out images, each given by its class and name."""
        kept = {f: to for f, to in self.labels.items() if (to.name, to.image) not in images}
        names = _names(list(kept), kept)
        if emptied := sorted(self.names.keys() - names.keys()):
            raise UserError(
                f"The class '{emptied[0]}' has only unreadable images, or copies of others. "
                "Replace them, or remove it."
            )
        self.labels, self.names = kept, names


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
