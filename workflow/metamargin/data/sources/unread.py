"""Whether a file beside the images may hold other labels than those that are used."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

from metamargin.data.reading import Reading
from metamargin.data.sources.csv_rows import Row
from metamargin.data.sources.entry import (
    BINARY_SUFFIXES,
    IMAGE_SUFFIX,
    IMAGE_SUFFIXES,
    JSON_SUFFIXES,
    PART_NAMES,
    TEXT_SUFFIXES,
    Entry,
    File,
    Labels,
)
from metamargin.data.sources.label_files import parse, read_rows
from metamargin.data.sources.listed_images import Finder
from metamargin.errors import UserError

T = TypeVar("T")

#: The lines or values of an unknown file that stand for all.
SAMPLE = 2000
_LABELS_IN_NAME = re.compile(r"label|annot|truth|class|target|metadata", re.IGNORECASE)
_LABELS_IN_TEXT = re.compile(r"label|annot|class|categor|choice|\btag", re.IGNORECASE)
#: Columns whose values repeat, and yet are no classes.
_NO_CLASSES = re.compile(r"width|height|size|fold$|split|train|test|licen[cs]e", re.IGNORECASE)
_IMAGE_NAME = re.compile(rf"{IMAGE_SUFFIX}\b".encode(), re.IGNORECASE)


def content_to_keep(entry: Entry) -> bytes:
    """Return a file's content if it may list images, and else nothing, to spare the memory."""
    name = entry.file.name.lower()
    if name.endswith(BINARY_SUFFIXES):
        return b""
    content = bytes(entry.read())
    is_small = len(content) < 2**24  # CUB has 70 MB of "attribute labels"
    if is_small and (entry.file.part or _LABELS_IN_NAME.search(name)):
        return content
    names = len(_IMAGE_NAME.findall(content.replace(b"\0", b"")))  # UTF-16 has those zeros
    if name.endswith(TEXT_SUFFIXES):
        lines = sum(bool(line.strip(b"\0 \t")) for line in content.splitlines())
        return content if 2 * names > lines else b""
    return content if names > 1 else b""


def group_alike(pairs: Iterable[tuple[str, str]]) -> bool:
    """Say whether two labellings make the same classes, whatever they call them."""
    distinct = set(pairs)
    return all(len(set(names)) == len(distinct) for names in zip(*distinct, strict=True))


def are_unique(values: Sequence[str]) -> bool:
    """Say whether hardly two images share a value, as with captions and serial numbers."""
    return len(set(values)) > 0.9 * len(values)


def may_contradict(table: File, content: bytes, find: Finder, labels: Labels) -> bool:
    """Say whether a file may put the labelled images into other classes."""
    if table.name.lower().endswith(BINARY_SUFFIXES):
        return bool(_LABELS_IN_NAME.search(table.name))
    if not content:
        return False

    def class_of(path: str) -> str | None:
        found = find(table, Row(0, path, "", table.part))
        return labels[found[0]].name if len(found) == 1 and found[0] in labels else None

    with suppress(UserError):
        return _rows_contradict(table, read_rows(table, content, Reading()), find, labels)
    # Only the file's shape matters from here on, so a few garbled letters do no harm.
    text = content.replace(b"\0", b"").decode(errors="replace")
    if not table.name.lower().endswith((*JSON_SUFFIXES, ".xml")):
        return _a_column_contradicts(_cells(text), class_of)
    with suppress(UserError):
        header, lines = parse(table, content, Reading())
        if _a_column_contradicts(_sample([header, *(cells for _, cells in lines)]), class_of):
            return True
    values = dict.fromkeys(re.findall(r'[^"<>]+', text))
    names_images = sum(bool(class_of(value)) for value in _sample([*values])) > 1
    names_classes = all(label.name in values for label in labels.values())
    return names_images and not names_classes and bool(_LABELS_IN_TEXT.search(table.name + text))


def _rows_contradict(table: File, rows: list[Row], find: Finder, labels: Labels) -> bool:
    pairs, has_unknown_images = [], False
    for row in rows:
        found = find(table, row)
        if len(found) != 1:
            has_unknown_images |= bool(found) or row.path.lower().endswith(IMAGE_SUFFIXES)
        elif found[0] in labels:
            pairs.append((row.label, labels[found[0]].name))
    if group_alike(pairs):  # which proves nothing, if the rows of only one class were found
        return has_unknown_images and len(set(pairs)) < 2
    return not are_unique([row.label for row in rows])


def _cells(text: str) -> list[list[str]]:
    """Return the cells of some lines of a table whose form is unknown."""
    lines = _sample([line for line in text.splitlines() if line.strip()])
    delimiter = next((mark for mark in "\t;,|" if all(mark in line for line in lines[-2:])), " ")
    with suppress(csv.Error):
        return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    return []


def _a_column_contradicts(rows: list[list[str]], class_of: Callable[[str], str | None]) -> bool:
    """Say whether a table of unknown columns has one like classes, and none like the folders."""
    found = ((next(filter(None, map(class_of, row)), None), row) for row in rows)
    named = [(name, row) for name, row in found if name]
    classes = [name for name, _ in named]
    if len(set(classes)) < 2:
        return False
    columns = list(zip(*(row for _, row in named), strict=False))
    if any(group_alike(zip(column, classes, strict=True)) for column in columns):
        return False
    titles = dict(enumerate(rows[0]))
    return any(
        2 <= len(set(column)) <= len(column) / 2
        and not {value.lower() for value in column} <= PART_NAMES.keys()
        and not _NO_CLASSES.search(titles.get(index, ""))
        for index, column in enumerate(columns)
    )


def _sample(values: list[T]) -> list[T]:
    return values[:: len(values) // SAMPLE + 1]
