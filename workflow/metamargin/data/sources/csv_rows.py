"""The rows of a CSV file of images and labels, as people and spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from metamargin.data.reading import Reading, advice_on_columns
from metamargin.data.sources.entry import IMAGE_SUFFIXES, PART_NAMES, File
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

_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"", "\u200b\ufeff")

#: A row's line in its file, and its cells.
Line = tuple[int, list[str]]


class Row(NamedTuple):
    """One image's row in a CSV file."""

    line: int
    #: With forward slashes.
    path: str
    label: str
    part: str | None


class NoColumns(UserError):
    """The file is no table of images and labels."""


def read_rows(
    table: File, content: bytes, reading: Reading, usual_part: str | None = None
) -> list[Row]:
    """Return a CSV file's rows. A row without a split gets the file's name's, or `usual_part`."""
    given = {key: _folded(name) for key, name in reading.columns.items()}
    known = {"image": FILE_COLUMNS, "label": LABEL_COLUMNS, "split": SPLIT_COLUMNS}
    names = [(given[key],) if key in given else usual for key, usual in known.items()]
    lines, written = _body(table, text_of(table, content), names[0], names[1])
    header = [*map(_folded, written)]
    file, label, split = (_column(header, synonyms) for synonyms in names)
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
    return rows


def text_of(table: File, content: bytes) -> str:
    """Decode a text file, with accents spelt as in file names."""
    try:
        text = decode_text(content)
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


def _body(
    table: File, text: str, files: Sequence[str], labels: Sequence[str]
) -> tuple[list[Line], list[str]]:
    """The rows below the header, and the column names. Titles above the header are passed over."""
    # Spreadsheets separate with a semicolon where the comma is the decimal mark.
    readings = []
    for delimiter in ",;\t|":
        with suppress(csv.Error):
            readings.append(lines := list(_lines(text, delimiter)))
            for number, (_, cells) in enumerate(lines[:100]):
                header = [*map(_folded, cells)]
                if _column(header, files) and _column(header, labels):
                    body = [line for line in lines[number + 1 :] if line[1] != cells]
                    _refuse_overflow(table, body, len(header), delimiter)
                    return body, cells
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
                return lines[number:], kinds
    first = max((lines[0][1] for lines in readings if lines), key=len, default=[])
    raise NoColumns(
        f"{table} must start with the column names `file,label`. {advice_on_columns(first)}"
    )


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
