"""Files in a folder on disk."""

from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from metamargin.data.sources.entry import Entry, File, check_size, is_litter
from metamargin.errors import UserError


def walk(folder: Path, above: tuple[Path, ...] = (), *, folders: bool = False) -> Iterator[Path]:
    """Every file but litter and, if asked, every folder. Links are followed, but not in circles."""
    real = folder.resolve()
    if any(ancestor.is_relative_to(real) for ancestor in above):
        return
    if folders and above:
        yield folder
    try:
        paths = sorted(path for path in folder.iterdir() if not is_litter(path.name))
    except OSError as error:
        raise UserError(f"The folder {folder} cannot be read: {error.strerror}.") from error
    for path in paths:
        if path.is_file():
            yield path
        elif path.is_dir():
            yield from walk(path, (*above, real), folders=folders)
        elif not path.exists():
            raise UserError(f"{path} is a link that leads nowhere. Mend or remove it.")


def folder_entries(folder: Path, bundles: Collection[str] = ()) -> Iterator[Entry]:
    """Yield the images, tables, `bundles` and folders below a folder."""
    depth = len(folder.parts)
    for path in walk(folder, folders=True):
        file = File.at(folder, "/".join(path.parts[depth:]))
        if file.is_wanted(bundles) and path.is_file():
            yield Entry(file, partial(read_file, file, path), path)
        elif path.is_dir():
            yield Entry(file.as_folder(), bytes)


def read_file(file: File, path: Path) -> bytes:
    """Return a file's bytes, or raise an error that names it."""
    try:
        check_size(file, path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
