"""Short names and hashes that say which settings and data a file came from."""

import contextlib
import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from metamargin.errors import UserError
from metamargin.files import write_text

HASH_CACHE = Path("resources/source-hashes.json")
LITTER = {"__macosx", "thumbs.db", "desktop.ini"}


def digest(**settings: Any) -> str:
    """A hash of settings. Those that are None are left out, so that a setting added by a later
    release, and unused, changes no hash and retrains nothing."""
    present = {key: value for key, value in settings.items() if value is not None}
    return hashlib.sha256(json.dumps(present, sort_keys=True).encode()).hexdigest()[:10]


def slug(name: str) -> str:
    """A form of a user's name that is safe in any path."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"\W+", "_", plain).strip("_")[:40] or "dataset"


def content_digest(sources: Sequence[Path]) -> str:
    """A hash of what files and folders hold, wherever they lie and whenever they were touched.

    A file is read again only when its size or modification time has changed.
    """
    try:
        cache = json.loads(HASH_CACHE.read_bytes())
    except (OSError, ValueError):
        cache = {}
    before = dict(cache)
    contents = []
    try:
        for source in sources:
            files = _files_under(source, set()) if source.is_dir() else [source]
            contents += [(str(file.relative_to(source)), _sha256(file, cache)) for file in files]
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if cache != before:
        with contextlib.suppress(OSError):  # a read-only folder only costs time
            write_text(HASH_CACHE, json.dumps(cache))
    return digest(contents=sorted(contents))


def _files_under(folder: Path, above: set[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:  # a symbolic link to one of its own parents
        return
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name.lower() in LITTER:
            continue
        if path.is_dir():
            yield from _files_under(path, above | {real})
        elif path.is_file():
            yield path


def _sha256(file: Path, cache: dict[str, list[Any]]) -> str:
    status = file.stat()
    key, state = os.fspath(file), [status.st_size, status.st_mtime_ns]
    if cache.get(key, [])[:2] != state:
        with file.open("rb") as stream:
            cache[key] = [*state, hashlib.file_digest(stream, "sha256").hexdigest()]
    return cache[key][2]
