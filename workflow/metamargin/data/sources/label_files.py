"""The kinds of file that list images and labels. Each is brought into the form of a CSV file."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from metamargin.data.reading import Reading
from metamargin.data.sources.csv_rows import NoColumns, Row, Table, csv_table, rows_in, text_of
from metamargin.data.sources.entry import (
    CSV_SUFFIXES,
    IMAGE_SUFFIX,
    IMAGE_SUFFIXES,
    JSON_SUFFIXES,
    PART_NAMES,
    TEXT_SUFFIXES,
    File,
)
from metamargin.errors import UserError

_PATH_AND_LABEL = re.compile(rf'"?(.+?{IMAGE_SUFFIX})"?\s+"?(.+?)"?', re.IGNORECASE)


def read_rows(
    table: File, content: bytes, reading: Reading, usual_part: str | None = None
) -> list[Row]:
    """Return a file's rows. A row without a split gets the file's name's, or `usual_part`."""
    return rows_in(table, parse(table, content, reading), reading, usual_part)


def has_rows(table: File, content: bytes, reading: Reading) -> bool:
    """Say whether a file can be read as a list of labelled images. No note is kept."""
    with suppress(UserError):
        return bool(content and read_rows(table, content, Reading(reading.settings)))
    return False


def parse(table: File, content: bytes, reading: Reading) -> Table:
    """Return a file's columns and rows."""
    for suffixes, parser in PARSERS.items():
        if table.name.lower().endswith(suffixes):
            return parser(table, text_of(table, content), reading)
    raise NoColumns(f"{table} is of a kind that is not read.")


def _text_table(table: File, text: str, reading: Reading) -> Table:
    """Parse a CSV file under another name, or lines of a path, a space and a label."""
    with suppress(NoColumns):
        return csv_table(table, text, reading)
    lines = []
    for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
        if match := _PATH_AND_LABEL.fullmatch(line):
            lines.append((number, [*match.groups()]))
        elif lines and line and not line.startswith("#"):  # above the first row, it is a title
            lines.append((number, [line]))
    labels = [cells[1] for _, cells in lines if len(cells) == 2]
    if 2 * len(labels) <= len(lines) or not _are_class_names(labels):
        raise NoColumns(f"{table} must have an image's path, a space and its class on each line.")
    return Table(["file", "label"], lines)


def _are_class_names(labels: list[str]) -> bool:
    """Tell names of classes from splits, captions, coordinates and the paths of other images."""
    long = [label for label in labels if len(label.split()) > 2]
    are_captions = len(set(long)) == len(labels)
    are_numbers = any(re.search(r"(\s-?[\d.]+){2}$", label) for label in long)
    are_paths = any(label.lower().endswith(IMAGE_SUFFIXES) for label in labels)
    are_splits = {label.lower() for label in labels} <= PART_NAMES.keys()
    return not (are_captions or are_numbers or are_paths or are_splits)


def _json_table(table: File, text: str, _: Reading) -> Table:
    """Parse JSON or JSON Lines. A row's number is its place among the entries."""
    try:
        if table.name.lower().endswith(".jsonl"):
            content = [json.loads(line) for line in re.split("[\r\n]", text) if line.strip()]
        else:
            content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise NoColumns(f"{table} is no valid JSON ({error}). Correct it.") from None
    records = list(_records(content))
    if not records or not all(records):
        raise NoColumns(
            f"{table} is not in a form that is read. Write its labels as a CSV file with the "
            "columns `file,label`, and move it out."
        )
    _tell_namesakes_apart(records)
    header = list(dict.fromkeys(key for record in records for key in record))
    cells = ([_cell(record.get(key)) for key in header] for record in records)
    return Table(header, list(enumerate(cells, start=1)))


def _records(content: Any) -> Iterator[dict[str, Any]]:
    """Yield each image's entry by its columns, and an empty one for what is not understood."""
    if isinstance(content, list):
        yield from map(_record, content)
    elif isinstance(content, dict) and content.keys() <= PART_NAMES.keys():
        for part, entries in content.items():
            yield from (record and record | {"split": part} for record in _records(entries))
    elif isinstance(content, dict):
        for key, value in content.items():
            if key.lower().endswith(IMAGE_SUFFIXES):
                yield {"file": key} | value if isinstance(value, dict) else _record([key, value])
            else:
                yield {}


def _record(entry: Any) -> dict[str, Any]:
    match entry:
        case dict():
            return entry
        case [str(path), str() | int() | None as label]:
            return {"file": path, "label": label}
        case [str(path), int(number), str(label)]:  # as in CoOp's split files
            return {"file": path, "label": label, "class number": number}
    return {}


def _tell_namesakes_apart(records: list[dict[str, Any]]) -> None:
    """Add its number to a class whose name another has too, as ImageNet's two cranes do."""
    numbered = [record for record in records if {"label", "class number"} <= record.keys()]
    numbers = defaultdict(set)
    for record in numbered:
        numbers[str(record["label"])].add(str(record["class number"]))
    for record in numbered:
        if len(numbers[str(record["label"])]) > 1:
            record["label"] = f"{record['label']} ({record['class number']})"


def _cell(value: Any) -> str:
    """Return a value as a cell's text. A list of one label is that label, and of more is none."""
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    return "" if value is None or isinstance(value, list | dict) else str(value).strip()


#: Each kind's parser, by its suffixes. Where a source has several kinds, the first is read.
PARSERS: dict[tuple[str, ...], Callable[[File, str, Reading], Table]] = {
    CSV_SUFFIXES: csv_table,
    JSON_SUFFIXES: _json_table,
    TEXT_SUFFIXES: _text_table,
}
