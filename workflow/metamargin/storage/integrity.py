"""Whether a stored file is whole. Planning asks, so this needs only the standard library."""

import hashlib
import json
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from metamargin.storage.files import SCRATCH, DamagedFile, unstamp, write_text
from metamargin.storage.naming import digest

CHUNK = 2**24
#: What reading a missing, cut or overwritten file can raise.
FAULTS = (OSError, ValueError, LookupError, TypeError, struct.error, DamagedFile)


def record_in(path: Path, kind: str) -> dict[str, Any] | None:
    """Return a JSON or safetensors file's record without its arrays, or None if it has none."""
    with suppress(*FAULTS):
        text = path.read_bytes() if path.suffix == ".json" else _header(path)[0]["record"]
        return unstamp(kind, text, path)
    return None


def is_whole(path: Path, kind: str) -> bool:
    """Say whether a JSON or safetensors file is there, of its format, and true to its checksum."""
    if record_in(path, kind) is None:
        return False
    return path.suffix == ".json" or passes(path, _has_its_checksum)


def sha256_of(path: Path) -> str:
    """Return the SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def passes(path: Path, check: Callable[[Path], bool], name: str | None = None) -> bool:
    """Check a large file. A pass is remembered until the file's size or time changes."""
    try:
        status, memo = path.stat(), SCRATCH / "checked" / digest(path=str(path), check=name)
        state = f"{status.st_size} {status.st_mtime_ns}"
        if memo.exists() and memo.read_text() == state:
            return True
        if not check(path):
            return False
    except PermissionError:  # it may be a colleague's, and is no less whole for that
        raise
    except FAULTS:
        return False
    with suppress(OSError):  # a read-only folder only costs time
        write_text(memo, state)
    return True


def _header(path: Path) -> tuple[dict[str, str], dict[str, list[int]]]:
    """Return a safetensors file's metadata, and where in the file each array starts and ends."""
    with path.open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        arrays = json.loads(file.read(min(length, path.stat().st_size)))
    metadata = arrays.pop("__metadata__")
    return metadata, {
        name: [8 + length + x for x in arrays[name]["data_offsets"]] for name in arrays
    }


def _has_its_checksum(path: Path) -> bool:
    """Compute what `tensorfiles` does, from the bytes."""
    metadata, extents = _header(path)
    checksum = zlib.crc32(metadata["record"].encode())
    with path.open("rb") as file:
        for name, (start, end) in sorted(extents.items()):
            checksum = zlib.crc32(name.encode(), checksum)
            for position in range(file.seek(start), end, CHUNK):
                checksum = zlib.crc32(file.read(min(CHUNK, end - position)), checksum)
    return metadata["crc32"] == f"{checksum:08x}"
