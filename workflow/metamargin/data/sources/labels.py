"""Which class each image has, going by class folders, CSV files or CUB's list."""

import codecs
import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from metamargin.data.sources.archive import ARCHIVE_SUFFIX
from metamargin.data.sources.entry import PARTS, File
from metamargin.errors import UserError


class Label(NamedTuple):
    name: str
    part: str | None
    #: What the image is called within its class.
    image: str


#: Images that belong to no class are left out.
Labels = dict[File, Label]
Tables = Mapping[File, bytes]


def label_folders(images: Sequence[File], tables: Tables) -> Labels:
    """Class folders, or else one folder of images with a CSV file for each part."""
    if len({(file.origin, file.folders) for file in images}) == 1:
        return from_csv(images, tables) or from_class_folders(images)
    return from_class_folders(images)


def label_cub(images: Sequence[File], tables: Tables) -> Labels:
    """The images that `images.txt` lists, since some copies of CUB hold others as well."""
    lists = [file for file in tables if file.name.lower() == "images.txt"]
    if not lists:
        return from_class_folders(images)
    present = set(images)
    labels = {}
    for table in lists:
        for line in filter(str.strip, _text(tables[table]).splitlines()):
            listed = File.at(table.origin, line.strip().split(maxsplit=1)[-1])
            file = listed._replace(folders=(*table.folders, "images", *listed.folders))
            if file not in present:
                raise UserError(f"{table} lists {file}, which is missing. Get a complete copy.")
            labels[file] = Label(file.folders[-1], None, file.name)
    return labels


def from_class_folders(images: Sequence[File]) -> Labels:
    """A class is the first folder below the wrapping ones and the part's, as in torchvision."""
    several = len({file.origin for file in images}) > 1
    groups: dict[tuple, dict[File, tuple[str, ...]]] = defaultdict(dict)
    for file in images:
        # Among several sources, one may itself be a part or a class, as with train.zip.
        own = (ARCHIVE_SUFFIX.sub("", file.origin.name),) if several else ()
        part, folders = _below_part((*own, *file.folders))
        groups[file.origin, part][file] = folders

    labels = {}
    split = {origin for origin, part in groups if part}
    for (origin, part), group in groups.items():
        if part or origin not in split:
            depth = _wrapping_depth(set(group.values()))
            for file, folders in group.items():
                if len(folders) > depth:
                    name, *below = folders[depth:]
                    labels[file] = Label(name, part, "/".join((*below, file.name)))
    return labels


def _below_part(folders: tuple[str, ...]) -> tuple[str | None, tuple[str, ...]]:
    # An image's own folder is never a part: a dataset of vehicles has a class called "train".
    for depth in reversed(range(len(folders) - 1)):
        if part := PARTS.get(folders[depth].lower()):
            return part, folders[depth + 1 :]
    return None, folders


def _wrapping_depth(paths: set[tuple[str, ...]]) -> int:
    """How many folders lie above the classes. An image beside the classes changes nothing."""
    leaves = paths - {path[:depth] for path in paths for depth in range(len(path))}
    deepest = max(min(map(len, leaves)) - 1, 0)
    return max(depth for depth in range(deepest + 1) if len({leaf[:depth] for leaf in leaves}) == 1)


def from_csv(images: Sequence[File], tables: Tables) -> Labels:
    """The images that train.csv, val.csv and test.csv list."""
    by_name = defaultdict(list)
    for file in images:
        by_name[file.name].append(file)
    labels: Labels = {}
    for table, content in tables.items():
        if part := PARTS.get(table.name.lower().removesuffix(".csv")):
            for name, label in _rows(table, content):
                found = by_name[File.at(table.origin, name).name]
                if not found:
                    raise UserError(f"{table} lists {name}, which is missing. Get a complete copy.")
                for file in found:
                    new = Label(label, part, file.name)
                    if (old := labels.setdefault(file, new)) != new:
                        raise UserError(
                            f"{name} is listed twice: as {old.name} in the {old.part} part, and "
                            f"as {label} in {table}. Remove one of the rows."
                        )
    return labels


def _rows(table: File, content: bytes) -> Iterable[tuple[str, str]]:
    text = _text(content).lstrip()
    # Spreadsheets separate with a semicolon where the comma is the decimal mark.
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    try:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter)
        header, *rows = [[cell.strip() for cell in row] for row in reader] or [[]]
    except csv.Error as error:
        raise UserError(f"{table} is no CSV file ({error}). Save it again as CSV.") from error
    header = [cell.lower() for cell in header]
    if not {"filename", "label"}.issubset(header):
        raise UserError(f"{table} must start with the column names `filename,label`.")
    for number, row in enumerate(rows, start=2):
        cells = dict(zip(header, row, strict=False))
        if cells.get("filename") and cells.get("label"):
            yield cells["filename"], cells["label"]
        elif any(row):
            raise UserError(f"Row {number} of {table} lacks its file name or its label.")


def _text(content: bytes) -> str:
    """Decode text in the encodings that Windows and spreadsheets save."""
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")
