"""The rows of a CSV file of images and labels, as people and spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from metamargin.data.reading import Reading, advice_on_columns
from metamargin.data.sources.entry import IMAGE_SUFFIXES, PART_NAMES, UNTAGGED, File
from metamargin.errors import UserError
from metamargin.storage.files import decode_text

#: Each column's names, without case, spaces or punctuation. The first that is present counts.
FILE_COLUMNS = (
    *("filepath", "imagepath", "imgpath", "path", "filename", "file", "fname", "imagefile"),
    *("imagefilename", "imagename", "imgname", "image", "img", "photo", "picture", "imageid", "id"),
)
LABEL_COLUMNS = (
    *("label", "labelname", "class", "classname", "classlabel", "category", "species", "breed"),
    *("target", "labelid", "classid", "categoryid"),
)
SPLIT_COLUMNS = ("split", "part", "partition", "subset", "set", "dataset")

_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"", "\0\u200b\ufeff")

#: A row's line in its file, and its cells.
Line = tuple[int, list[str]]


class Table(NamedTuple):
    """A file's column names, and the rows below them."""

    header: list[str]
    lines: list[Line]


class Row(NamedTuple):
    """One image's row in a file of labels."""

    line: int
    #: With forward slashes.
    path: str
    label: str
    part: str | None


class NoColumns(UserError):
    """The file is no table of images and labels."""


def rows_in(table: File, parsed: Table, reading: Reading, usual_part: str | None) -> list[Row]:
    """Return the image, label and split in each row of a parsed file."""
    given = {key: _folded(name) for key, name in reading.columns.items()}
    written, lines = parsed
    header = [*map(_folded, written)]
    file, label, split = (_column(header, names) for names in _column_names(reading))
    if not (file and label):
        raise NoColumns(f"{table} lacks `file` or `label`. {advice_on_columns(written)}")
    if "split" in given and not split:
        raise UserError(f"{table} has no column for `columns.split`. {advice_on_columns(written)}")
    for name in filter(None, (file, label, split)):
        twins = [i for i, title in enumerate(header) if title == name]
        if any(len({cell for i, cell in enumerate(x) if i in twins}) > 1 for _, x in lines):
            raise UserError(f"{table} has two columns `{written[twins[0]]}`. Rename one of them.")
    spelt = dict(zip(header, written, strict=True))
    others = [spelt[x] for x in spelt if x != label and _column([x], LABEL_COLUMNS)]
    reading.note_columns(spelt[file], spelt[label], others)
    records = [(line, dict(zip(header, cells, strict=False))) for line, cells in lines]
    # A column of another name may be about something else, such as a plant's part.
    values = {cells.get(split, "").lower() for _, cells in records} - {""} if split else set()
    has_parts = bool(
        values if split in ("split", given.get("split")) else values & PART_NAMES.keys()
    )
    if table.part == "test" and not any(cells.get(label) for _, cells in records):
        raise NoColumns(f"{table} has no labels.")  # as in a competition
    rows = []
    for line, cells in records:
        if not cells.get(file) or not cells.get(label):
            lacks = f"the label of {cells[file]}" if cells.get(file) else "a file name"
            raise UserError(f"Row {line} of {table} lacks {lacks}. Fill it in, or delete the row.")
        own = PART_NAMES.get(cells.get(split, "").lower())
        part = own if has_parts else table.part or usual_part
        if has_parts and not part:
            raise UserError(
                f"Row {line} of {table} has '{cells.get(split, '')}' in the column `{split}`. "
                "Write train, validation or test."
            )
        rows.append(Row(line, cells[file].replace("\\", "/"), _plain(cells[label]), part))
    tagged = [row for row in rows if not UNTAGGED.fullmatch(row.label)]
    if untagged := len(rows) - len(tagged):
        text = f"Rows of {table.path} that are marked as unlabelled are left out: {untagged:,}."
        reading.note(text, affects_results=True)
    return tagged


def text_of(table: File, content: bytes) -> str:
    """Decode a text file, with accents spelt as in file names."""
    try:
        text = decode_text(content)
    except UnicodeError:
        raise UserError(
            f"The encoding of {table} cannot be told from its few words. Save it as UTF-8."
        ) from None
    except ModuleNotFoundError:  # planning, with only the libraries that Snakemake brings
        text = content.decode("utf-8-sig", errors="replace")
        if "\ufffd" in text or "\0" in text:
            raise UserError(f"Save {table} as UTF-8, or `pip install chardet`.") from None
    return unicodedata.normalize("NFC", text)


def _plain(label: str) -> str:
    """Without the odd spaces and curled quotes that would split a class in two unseen."""
    return " ".join(label.translate(_TYPOGRAPHY).split())


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _column_names(reading: Reading) -> list[tuple[str, ...]]:
    """Return what the columns of the image, the label and the split may be called."""
    known = {"image": FILE_COLUMNS, "label": LABEL_COLUMNS, "split": SPLIT_COLUMNS}
    given = reading.columns
    return [(_folded(given[key]),) if key in given else usual for key, usual in known.items()]


def csv_table(table: File, text: str, reading: Reading) -> Table:
    """Parse a CSV file. Titles above the header are passed over."""
    files, labels, _ = _column_names(reading)
    # Spreadsheets separate with a semicolon where the comma is the decimal mark.
    readings = []
    for delimiter in ",;\t|":
        with suppress(csv.Error):
            readings.append(lines := list(_lines(text, delimiter)))
            for number, (_, cells) in enumerate(lines[:100]):
                header = [*map(_folded, cells)]
                if not _column(header, files):
                    continue
                found = Table(cells, [line for line in lines[number + 1 :] if line[1] != cells])
                one_hot = None if "label" in reading.columns else _from_one_hot(table, found, files)
                if one_hot or _column(header, labels):
                    _refuse_overflow(table, found.lines, len(header), delimiter)
                    return one_hot or found
    # Two columns need no names, if one of them holds those of images.
    for lines in (lines for lines in readings if all(len(cells) <= 2 for _, cells in lines)):
        for number, (_, cells) in enumerate(lines[:100]):
            kinds = ["file" if cell.lower().endswith(IMAGE_SUFFIXES) else "label" for cell in cells]
            if sorted(kinds) == ["file", "label"]:
                column = kinds.index("label")
                values = {cell.lower() for _, row in lines[number:] for cell in row[column:][:1]}
                # A list of each image's split; or the user has named a column that is not there.
                if values <= PART_NAMES.keys() or (files, labels) != (FILE_COLUMNS, LABEL_COLUMNS):
                    break
                return Table(kinds, lines[number:])
    first = max((lines[0][1] for lines in readings if lines), key=len, default=[])
    raise NoColumns(
        f"{table} must start with the column names `file,label`. {advice_on_columns(first)}"
    )


def _from_one_hot(table: File, parsed: Table, files: Sequence[str]) -> Table | None:
    """Return a table with one column of labels, if this one has a column for each class."""
    header = [*map(_folded, parsed.header)]
    rows = [(line, cells + [""] * (len(header) - len(cells))) for line, cells in parsed.lines]
    classes = [
        i
        for i, title in enumerate(parsed.header)
        if title and header[i] != _column(header, files) and _are_marks(x[i] for _, x in rows)
    ]
    others = [i for i in range(len(header)) if i not in classes]
    marked = [[i for i in classes if _mark(cells[i])] for _, cells in rows]
    single = sum(len(columns) == 1 for columns in marked)
    are_splits = all(header[i].removeprefix("is") in PART_NAMES for i in classes)
    if len(classes) < 2 or are_splits or 2 * single <= len(rows):
        return None
    # A column such as `target` may be a class, but more likely holds the labels 0 and 1.
    if _column(header, LABEL_COLUMNS):
        is_a_class = not _column([header[i] for i in others], LABEL_COLUMNS)
        if not (is_a_class and len(classes) > 2 and single == len(rows)):
            return None
    lines = []
    for (line, cells), columns in zip(rows, marked, strict=True):
        if odd := [cells[i] for i in classes if _mark(cells[i]) is None]:
            raise UserError(f"Row {line} of {table} has '{odd[0]}' for a class. Write 0 or 1.")
        if len(columns) != 1:
            raise UserError(
                f"Row {line} of {table} marks {len(columns)} classes, and an image has one. "
                "Correct the row, or delete it."
            )
        lines.append((line, [parsed.header[columns[0]], *(cells[i] for i in others)]))
    return Table(["label", *(parsed.header[i] for i in others)], lines)


def _are_marks(cells: Iterable[str]) -> bool:
    """Say whether a column holds zeros and ones, but for a few faulty cells."""
    marks = [_mark(cell) for cell in cells if cell]
    return 4 * marks.count(None) < len(marks)


@lru_cache(maxsize=256)
def _mark(cell: str) -> bool | None:
    """Return whether a cell says yes or no, or None if it says neither."""
    with suppress(ValueError):
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".") or 0))
    return {"true": True, "false": False}.get(cell.lower())


def _lines(text: str, delimiter: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        # ="007" is how a spreadsheet is made to keep leading zeros.
        cells = [re.sub(r'^="(.*)"$', r"\1", cell.strip()) for cell in row]
        if any(cells):
            yield reader.line_num, cells


def _column(header: Sequence[str], names: Sequence[str]) -> str:
    return next((form for name in names for form in (name, f"{name}s") if form in header), "")


def _refuse_overflow(table: File, lines: Sequence[Line], width: int, delimiter: str) -> None:
    for line, cells in lines:
        if any(cells[width:]):
            raise UserError(
                f"Row {line} of {table} has more cells than the header. "
                f"Put a name that holds {delimiter!r} in double quotes."
            )
