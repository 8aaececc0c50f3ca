"""Whether a stored file is whole. Planning asks, so this needs only the standard library."""

import hashlib
import json
import struct
import zlib
from collections.abc import Callable, Iterable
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


def weights_digest(path: Path, prefix: str = "") -> str:
    """Return a hash of a safetensors file's arrays, without its record, which holds timings.

    Only those count whose names start with `prefix`.
    """

    def compute(path: Path) -> str:
        with path.open("rb") as file:
            if not prefix:  # so that a damaged file has a hash too
                file.seek(8 + int.from_bytes(file.read(8), "little"))
                return hashlib.file_digest(file, "sha256").hexdigest()
            extents, found = _header(path)[1], hashlib.sha256()
            for start, end in sorted(extents[x] for x in extents if x.startswith(prefix)):
                for position in range(file.seek(start), end, CHUNK):
                    found.update(file.read(min(CHUNK, end - position)))
        return found.hexdigest()

    return remembered(f"weights {path}{prefix}", [path], compute)[0]


def remembered(name: str, paths: Iterable[Path], compute: Callable[[Path], Any]) -> list[Any]:
    """Return `compute(path)` for each file, computing it again only once the file has changed.

    The answers are kept together under `name`, as JSON. One that is false is not kept.
    """
    memo = SCRATCH / "remembered" / digest(name=name)
    known: dict[str, list[Any]] = {}
    with suppress(OSError, ValueError):
        known = json.loads(memo.read_bytes())
    answers, learned = [], {}
    for path in paths:
        status = path.stat()
        # Files that swap names may agree in all but the inode.
        state = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        old_state, answer = known.get(str(path), (None, None))
        if old_state != state and (answer := compute(path)):
            learned[str(path)] = [state, answer]
        answers.append(answer)
    if learned:
        with suppress(OSError):  # a read-only folder only costs time
            write_text(memo, json.dumps(known | learned))
    return answers


def passes(path: Path, check: Callable[[Path], bool]) -> bool:
    """Check a large file, unless it has passed before and not changed since."""
    try:
        return remembered(f"whole {path}", [path], check)[0]
    except PermissionError:  # it may be a colleague's, and is no less whole for that
        raise
    except FAULTS:
        return False


def _header(path: Path) -> tuple[dict[str, str], dict[str, list[int]]]:
    """Return a safetensors file's metadata, and where in the file each array starts and ends."""
    with path.open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        arrays = json.loads(file.read(min(length, path.stat().st_size)))
    metadata = arrays.pop("__metadata__")
    return metadata, {
        name: [8 + length + offset for offset in array["data_offsets"]]
        for name, array in arrays.items()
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
