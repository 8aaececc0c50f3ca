"""What gives a user's images their classes: their folders, or a file of labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from metamargin.data.reading import Reading
from metamargin.data.sources.csv_rows import NoColumns
from metamargin.data.sources.entry import WORKBOOK_SUFFIXES, File, Labels, part_of_folder
from metamargin.data.sources.label_files import PARSERS, has_rows
from metamargin.data.sources.labels import Tables, from_class_folders, is_flat, note_pooled_folders
from metamargin.data.sources.listed_images import finder, from_lists
from metamargin.data.sources.unread import are_unique, group_alike, may_contradict
from metamargin.errors import UserError

CHOOSE = (
    "To label the images by a file, give it as the source. To label them by their folders, move "
    "the file out, or set `class_depth: 1`."
)
CONVERT = "Write the labels as a CSV file with the columns `file,label` in its place."
_STORAGE_FOLDER = re.compile(r"(batch|shard|chunk|folder|images|imgs)[\W_]*\d+", re.IGNORECASE)
_NO_LABELS = re.compile(r"readme|licen[cs]e|submission", re.IGNORECASE)


def label_images(images: Sequence[File], tables: Tables, reading: Reading) -> Labels:
    """Return each image's class: by its folder if there are class folders, else by a file."""
    tagged = [file for file in images if not file.is_untagged] or images
    by_folder = from_class_folders(tagged, reading.class_depth)
    classes = {label.name for label in by_folder.values()}
    has_classes = len(classes) > 1 and not all(map(part_of_folder, classes))
    packed = {file.origin for file in images}
    tables = {file: tables[file] for file in tables if file.origin / file.path not in packed}

    has_csv = any(table.is_csv for table in tables)
    file_first = reading.columns or not has_classes or (has_csv and is_flat(images))
    if file_first and (listed := from_files(images, tables, reading)):
        return listed
    if not reading.class_depth:
        if not has_classes:
            _refuse_unread([table for table in tables if not _NO_LABELS.search(table.name)])
        elif listed := _in_place_of_folders(images, tables, by_folder, reading):
            return listed
        note_pooled_folders(by_folder, reading)
    _note_unread(tables, reading)
    return by_folder


def from_files(images: Sequence[File], tables: Tables, reading: Reading) -> Labels:
    """Return the labels of the first kind of file that has any. The other kinds must agree."""
    labels: Labels = {}
    failure = None
    for suffixes in PARSERS:
        own = {x: tables[x] for x in tables if tables[x] and x.name.lower().endswith(suffixes)}
        try:
            found = from_lists(images, own, Reading() if labels else reading)
        except NoColumns as error:
            failure = failure or error
            continue
        if labels and not _agree(found, labels):
            raise UserError(
                f"{_names(own)} gives other labels than another file beside it. Keep one of "
                "them, or give the right one as the source."
            )
        labels = labels or found
    if failure and not labels:
        raise failure
    return labels


def _agree(found: Labels, labels: Labels) -> bool:
    """Say whether a further file's labels only repeat those that are used, or are captions."""
    if found.keys() - labels.keys():
        return False
    pairs = [(label.name, labels[file].name) for file, label in found.items()]
    return group_alike(pairs) or are_unique([name for name, _ in pairs])


def _note_unread(tables: Tables, reading: Reading) -> None:
    for table, content in tables.items():
        is_workbook = table.name.lower().endswith(WORKBOOK_SUFFIXES)
        if table.is_csv or is_workbook or has_rows(table, content, reading):
            reading.note(
                f"{table.path} is not read, since the images are in class folders. To label them "
                "by it, give it as the source."
            )
            return


def _refuse_unread(tables: Sequence[File]) -> None:
    if tables:
        raise UserError(
            "The images are not in class folders, and no labels could be read from "
            f"{_names(tables)}. {CONVERT}"
        )


def _in_place_of_folders(
    images: Sequence[File], tables: Tables, by_folder: Labels, reading: Reading
) -> Labels:
    """Return a file's labels if the folders only store the images, and none if they are classes.

    Where that cannot be told, raise an error that names the file.
    """
    if not tables:
        return {}
    find = finder(images)
    doubtful = [table for table in tables if may_contradict(table, tables[table], find, by_folder)]
    if not doubtful:
        return {}
    try:
        listed = from_files(images, tables, reading)
    except UserError as error:
        raise UserError(f"{_names(doubtful)} may hold the labels. {error} {CHOOSE}") from error
    if not listed:
        raise UserError(
            f"{_names(doubtful)} may hold the labels, but in a form that is not read. {CONVERT} "
            "To label the images by their folders, just move it out, or set `class_depth: 1`."
        )
    if not _are_storage(by_folder, listed):
        raise UserError(
            f"The folders may give the images other classes than {_names(doubtful)} does. {CHOOSE}"
        )
    reading.note(f"The classes are those of {doubtful[0].path}, and not the images' folders.")
    return listed


def _are_storage(by_folder: Labels, listed: Labels) -> bool:
    """Say whether the folders are numbered batches, or all mix the classes of a full split."""
    held: dict[str, Counter[str]] = defaultdict(Counter)
    for file, label in by_folder.items():
        held[label.name][listed[file].name if file in listed else ""] += 1
    is_full_split = all(file in listed and listed[file].part for file in by_folder)
    are_mixed = all(max(counts.values()) < 0.9 * counts.total() for counts in held.values())
    return all(map(_STORAGE_FOLDER.fullmatch, held)) or (is_full_split and are_mixed)


def _names(tables: Iterable[File]) -> str:
    return " or ".join(map(str, sorted(tables)[:3]))
