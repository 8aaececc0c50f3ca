"""Files in a folder on disk."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from metamargin.data.sources.entry import Entry, File, check_size, is_litter
from metamargin.errors import UserError


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every file but litter, following links except those that lead in a circle."""
    real = folder.resolve()
    if any(ancestor.is_relative_to(real) for ancestor in above):
        return
    try:
        paths = sorted(path for path in folder.iterdir() if not is_litter(path.name))
    except OSError as error:
        raise UserError(f"The folder {folder} cannot be read: {error.strerror}.") from error
    for path in paths:
        if path.is_dir():
            yield from walk(path, (*above, real))
        elif path.is_file():
            yield path
        elif not path.exists():
            raise UserError(f"{path} is a link that leads nowhere. Mend or remove it.")


def folder_entries(folder: Path) -> Iterator[Entry]:
    for path in walk(folder):
        file = File.at(folder, path.relative_to(folder).as_posix())
        if file.is_wanted:
            yield Entry(file, partial(_read, file, path))


def _read(file: File, path: Path) -> bytes:
    try:
        check_size(file, path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
