"""From the paths that a user gives to the folders and files that are read."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from pathlib import Path

from metamargin.data.layout import Layout
from metamargin.data.sources.entry import (
    ARCHIVE_SUFFIX,
    IMAGE_SUFFIXES,
    LIST_SUFFIXES,
    PICKLE_SUFFIXES,
    WORKBOOK_SUFFIXES,
    Entry,
    File,
)
from metamargin.data.sources.folder import folder_entries, read_file, walk
from metamargin.data.sources.listed_images import listed_entries
from metamargin.errors import UserError


def origins(paths: Sequence[Path], bundles: Collection[str] = ()) -> list[Path]:
    """Return the folders and files to read, each once."""
    return list(dict.fromkeys(found for path in paths for found in _origins(path, bundles)))


def is_loose(origin: Path) -> bool:
    """Whether its images are files on disk."""
    return origin.is_dir() or origin.suffix.lower() in LIST_SUFFIXES


def loose_entries(origin: Path, among: Sequence[Path], layout: Layout) -> Iterable[Entry]:
    """Return a folder's or a list's entries. Beside other origins, a list only labels."""
    if origin.is_dir():
        return folder_entries(origin, layout.bundles)
    if all(is_loose(other) and not other.is_dir() for other in among):
        return listed_entries(origin, among, layout.reading)
    return [Entry(File.of(origin), partial(read_file, File.of(origin), origin), origin)]


def _origins(path: Path, bundles: Collection[str]) -> list[Path]:
    """The path itself and, if it is a folder without images of its own, the archives in it."""
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if path.is_dir():
        return [path] if _is_unpacked(path, bundles) else [path, *filter(_holds_images, walk(path))]
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise UserError(f"{path} is a workbook. Save its sheet as CSV, and give that file.")
    if path.suffix.lower() in IMAGE_SUFFIXES:
        raise UserError(f"{path} is one image. Give the folder that holds the class folders.")
    return [path]


def _is_unpacked(folder: Path, bundles: Collection[str]) -> bool:
    """An archive that was unpacked in place must not count twice."""
    has_images = has_csv = False
    for entry in folder_entries(folder, bundles):
        if (entry.file.is_image and entry.file.folders) or entry.file.name in bundles:
            return True
        has_images |= entry.file.is_image
        has_csv |= entry.file.is_csv
    return has_images and has_csv


def _holds_images(path: Path) -> bool:
    is_archive = bool(ARCHIVE_SUFFIX.search(path.name))
    return is_archive or path.suffix.lower() in (".parquet", *PICKLE_SUFFIXES)
