"""Which image each row of a file of labels means."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from metamargin.data.reading import Reading
from metamargin.data.sources.csv_rows import NoColumns, Row
from metamargin.data.sources.entry import PART_NAMES, Entry, File, Label, Labels, part_of_folder
from metamargin.data.sources.folder import folder_entries, read_file
from metamargin.data.sources.label_files import read_rows
from metamargin.errors import UserError
from metamargin.wording import series

#: A table, one of its rows, and the images that the row may mean.
Match = tuple[File, Row, Sequence[File]]
#: Given a table and one of its rows, returns those images.
Finder = Callable[[File, Row], list[File]]
#: Folders that datasets keep their files of labels in, beside the folders of images.
LIST_FOLDERS = ("meta", "lists", "splits", "labels", "annotations")


def listed_entries(path: Path, among: Sequence[Path], reading: Reading) -> list[Entry]:
    """Return the images that a file on disk lists, wherever they lie."""
    table = File.of(path)
    part = _parts_by_folder([*map(File.of, among)]).get(table)
    paths: dict[File, Path] = {}

    @cache
    def nearby() -> Finder:
        folder = path.absolute().parent
        entries = list(folder_entries(path.parent))
        if folder.name.lower() in LIST_FOLDERS and not any(x.file.is_image for x in entries):
            entries = list(folder_entries(folder.parent))
        found = {entry.file: entry.path for entry in entries if entry.path and entry.file.is_image}
        paths.update(found)
        return finder(found)

    def find(row: Row) -> list[File]:
        for form in ("NFC", "NFD"):
            exact = path.parent / unicodedata.normalize(form, row.path)
            if os.path.isfile(exact):  # noqa: PTH113 - Path.is_file raises on an overlong name
                file = File.at(Path(os.path.normpath(exact.parent)), exact.name)
                paths[file] = exact
                return [file]
        return nearby()(table, row)

    rows = read_rows(table, read_file(table, path), reading, part)
    labels = _labels((table, row, find(row)) for row in rows)
    return [
        Entry(file, partial(read_file, file, paths[file]), paths[file], label)
        for file, label in labels.items()
    ]


def from_lists(images: Sequence[File], tables: Mapping[File, bytes], reading: Reading) -> Labels:
    """Return the images that the one file lists, or else those of a file for each split."""
    chosen = _chosen(tables, reading)
    find = finder(images if chosen else ())
    return _labels((table, row, find(table, row)) for table in chosen for row in chosen[table])


def _parts_by_folder(tables: Sequence[File]) -> dict[File, str]:
    """Return the split in whose folder each table lies, if they lie in those of several."""
    parts = {}
    for table in tables:
        folder = (table.origin.absolute().name, *table.folders)[-1]
        if part := PART_NAMES.get(folder.lower()):
            parts[table] = part
    return parts if len({*parts.values()}) > 1 else {}


def _chosen(tables: Mapping[File, bytes], reading: Reading) -> dict[File, list[Row]]:
    """Return the rows of the tables that are named after splits, or else of those with labels."""
    # A competition's sample submission has a made-up label for each test image.
    real = [table for table in tables if not re.search("sample.?submission", table.name.lower())]
    found: dict[File, list[Row]] = {}
    failure, parts = None, _parts_by_folder(real)
    for table in sorted(real, key=lambda table: not table.part):
        if not table.part and any(other.part for other in found):
            break
        try:
            found[table] = read_rows(table, tables[table], reading, parts.get(table))
        except NoColumns as error:
            # Only the test images may be listed without labels.
            if table.is_csv and table.part not in (None, "test"):
                raise
            failure = failure or error
    if any(table.part for table in found):
        return found
    if len(found) > 1 and len({parts[x] for x in found if x in parts}) < len(found):
        raise UserError(
            f"{series(map(str, found))} each list images and labels. "
            "Keep one, or give the right one as the source."
        )
    if failure and not found:
        raise failure
    return found


def finder(images: Iterable[File]) -> Finder:
    """Return a function that finds the images which fit a row best.

    A row may lack folders or the extension, or have the folders and case of another machine.
    """
    by_name, places = defaultdict(list), set()
    for file in images:
        places.add(file.folders)
        for name in (file.name, file.name.rpartition(".")[0]):
            by_name[name.lower()].append(file)

    def find(table: File, row: Row) -> list[File]:
        wanted = File.at(table.origin, row.path)

        def agrees(file: File) -> bool:
            below = file.folders[: len(table.folders)] == table.folders
            folders = file.folders[len(table.folders) :] if below else file.folders
            pairs = zip(reversed(folders), reversed(wanted.folders), strict=False)
            return len(places) == 1 or all(a.lower() == b.lower() for a, b in pairs)

        def fit(file: File) -> tuple[bool, int, bool, bool]:
            exact = file.folders == (*table.folders, *wanted.folders)
            depth = min(len(file.folders), len(wanted.folders))
            in_part = any(part_of_folder(name) == row.part for name in file.folders if row.part)
            return exact, depth, file.name == wanted.name, in_part

        fits = {file: fit(file) for file in by_name[wanted.name.lower()] if agrees(file)}
        best = max(fits.values(), default=None)
        return [file for file in fits if fits[file] == best]

    return find


def _labels(matches: Iterable[Match]) -> Labels:
    rows: dict[File, tuple[File, Row]] = {}
    for table, row, file in _certain(matches):
        old_table, old = rows.setdefault(file, (table, row))
        if (old.label, old.part) != (row.label, row.part):
            raise UserError(
                f"{row.path} is listed twice: as {_as(old_table, old)}, and as {_as(table, row)}. "
                "Remove one of the rows."
            )
    uses = Counter((row.label, row.part, file.name) for file, (_, row) in rows.items())
    return {
        file: Label(label, part, file.name if uses[label, part, file.name] == 1 else path)
        for file, (_, (_, path, label, part)) in rows.items()
    }


def _certain(matches: Iterable[Match]) -> Iterator[tuple[File, Row, File]]:
    missing = []
    for table, row, files in matches:
        if len(files) > 1:
            raise UserError(
                f"Row {row.line} of {table} lists {row.path}, which may be {files[0]} or "
                f"{files[1]}. Write its path from that file's folder."
            )
        if files:
            yield table, row, files[0]
        else:
            missing.append(f"Row {row.line} of {table} lists {row.path}")
    if missing:
        more = f", as are {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise UserError(
            f"{missing[0]}, which is missing{more}. Paths start from that file's folder. "
            "Correct the rows, or get a complete copy."
        )


def _as(table: File, row: Row) -> str:
    return f"'{row.label}'{f' ({row.part})' if row.part else ''} in row {row.line} of {table}"
