"""Files in tar and zip archives, read in one forward pass and never unpacked to disk."""

import bz2
import gzip
import lzma
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, Self, cast

import pyarrow

from metamargin.data.reading import Reading
from metamargin.data.sources.entry import ARCHIVE_SUFFIX, Entry, File, check_size
from metamargin.errors import UserError

#: An archive may unpack to this many times its size. Photographs hardly compress at all.
MAX_EXPANSION = 100
#: However small an archive is, it may unpack to this much.
ALWAYS_ALLOWED_BYTES = 2**30

# Chosen by the file's first bytes, since browsers unpack and rename downloads.
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pyarrow.CompressedInputStream(file, "zstd"),
}
_DAMAGE = (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def archive_entries(path: Path, bundles: Collection[str], reading: Reading) -> Iterator[Entry]:
    """Yield the images, tables, `bundles` and folders in a zip or tar archive."""
    with _reading(path), path.open("rb") as file:
        start = file.read(8)
        file.seek(0)
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            yield from _zip_entries(path, file, bundles, reading)
        else:
            opener = next((o for m, o in _DECOMPRESSORS.items() if start.startswith(m)), None)
            yield from _tar_entries(path, opener(file) if opener else file, bundles)


def _zip_entries(
    path: Path, stream: IO[bytes], bundles: Collection[str], reading: Reading
) -> Iterator[Entry]:
    def read(file: File, member: zipfile.ZipInfo) -> bytes:
        check_size(file, member.file_size)
        with _reading(path), archive.open(member) as content:
            return content.read(member.file_size)

    with zipfile.ZipFile(stream) as archive:
        _Allowance(path).spend(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            name = _zip_name(path, member, reading)
            file = _member(path, name, is_link=stat.S_ISLNK(member.external_attr >> 16))
            if file.is_wanted(bundles) and not member.is_dir():
                yield Entry(file, partial(read, file, member))
            else:
                yield from _folder_of(file, is_folder=member.is_dir())


def _zip_name(path: Path, member: zipfile.ZipInfo, reading: Reading) -> str:
    name = member.filename
    if member.flag_bits & 0x800:
        return name
    with suppress(UnicodeError):  # macOS writes UTF-8 names without the flag that says so
        return name.encode("cp437").decode()
    # In Japanese and Chinese encodings, half of a character can look like a folder's separator.
    if "/" in name and re.search(r"[^\x00-\x7f]\\", name):
        raise UserError(
            f"{path} does not say how its names are encoded, so its classes cannot be told apart. "
            "Unpack it on the system that made it, and give the folder."
        )
    reading.note(
        "The archive does not say how its names are encoded. If they look wrong, unpack it and "
        "give the folder."
    )
    return name


def _tar_entries(path: Path, stream: IO[bytes], bundles: Collection[str]) -> Iterator[Entry]:
    def read(file: File, member: tarfile.TarInfo) -> bytes:
        check_size(file, member.size)
        with _reading(path):
            return cast(IO[bytes], archive.extractfile(member)).read()

    # Declared sizes give a bomb away at once. The meter catches one hidden in a header.
    declared, metered = _Allowance(path), _Metered(path, stream)
    with tarfile.open(fileobj=cast(IO[bytes], metered), mode="r|", tarinfo=_Header) as archive:
        while member := archive.next():
            # tarfile keeps every header that it has read.
            archive.members.clear()  # type: ignore[attr-defined]
            declared.spend(member.size)
            file = _member(path, member.name, is_link=member.issym() or member.islnk())
            if file.is_wanted(bundles) and member.isfile():
                yield Entry(file, partial(read, file, member))
            else:
                yield from _folder_of(file, is_folder=member.isdir())
    # The compression's checksum is verified only at the very end.
    while metered.read(2**20):
        pass


def _folder_of(file: File, *, is_folder: bool) -> Iterator[Entry]:
    """An archive need not list its folders, so any member vouches for the one that it is in."""
    folder = file.as_folder() if is_folder and file.name else file._replace(name="")
    if folder.folders and not folder.is_litter:
        yield Entry(folder, bytes)


def _member(path: Path, name: str, *, is_link: bool) -> File:
    if re.search(r"^[/\\]|^[A-Za-z]:[/\\]|(^|[/\\])\.\.([/\\]|$)", name):
        raise UserError(
            f"{path} has a member that points outside its folder: {name}. "
            "Get a clean copy, or pack it again with relative paths."
        )
    file = File.at(path, name)
    if is_link and not file.is_litter:
        raise UserError(
            f"{path} has a member that is a link, which may point outside its folder: {name}. "
            "Give the unpacked folder, or pack it with `tar --dereference --hard-dereference`."
        )
    return file


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    except _DAMAGE as error:
        if not ARCHIVE_SUFFIX.search(path.name):
            raise UserError(
                f"{path} is not read as a source. Give a folder, a whole zip or tar archive, or "
                "labels as a CSV file with the columns `file,label`."
            ) from error
        raise UserError(
            f"{path} is cut off, damaged, or no tar or zip archive ({error}). Get a fresh copy."
        ) from error
    except RuntimeError as error:  # A zip with a password or a rare compression.
        raise UserError(f"{path} cannot be read ({error}). Give the unpacked folder.") from error


class _Allowance:
    """The bytes that an archive may unpack to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.limit = max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size)
        self.spent = 0

    def spend(self, size: int) -> None:
        self.spent += size
        if self.spent > self.limit:
            raise UserError(
                f"{self.path} unpacks to more than {self.limit:,} bytes, the limit for an archive "
                "of its size. If you trust it, unpack it and give the folder."
            )


class _Metered:
    """A stream that gives out no more than an archive's allowance."""

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        self.allowance = _Allowance(path)
        self.stream = stream

    def read(self, size: int) -> bytes:
        data = self.stream.read(size)
        self.allowance.spend(len(data))
        return data


class _Header(tarfile.TarInfo):
    """Fails on a missing or broken header, which tarfile takes for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(str(error)) from error
