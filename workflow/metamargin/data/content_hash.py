"""The hash by which a local source of images is known."""

import contextlib
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metamargin.data.layout import FOLDERS, Layout
from metamargin.data.sources.contents import contents
from metamargin.errors import UserError
from metamargin.storage.files import SCRATCH, write_text
from metamargin.storage.naming import digest

HASH_CACHE = SCRATCH / "source-hashes.json"


def content_digest(sources: Sequence[Path], layout: Layout = FOLDERS) -> str:
    """A hash of the images and their labels, wherever they lie and whenever they were touched.

    A file is read again only when its size or modification time has changed.
    """
    try:
        cache = json.loads(HASH_CACHE.read_bytes())
    except (OSError, ValueError):
        cache = {}
    before = dict(cache)
    try:
        hashes = [(role, _sha256(file, cache)) for role, file in contents(sources, layout)]
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if cache != before:
        with contextlib.suppress(OSError):  # a read-only folder only costs time
            write_text(HASH_CACHE, json.dumps(cache))
    return digest(contents=sorted(hashes))


def _sha256(file: Path, cache: dict[str, list[Any]]) -> str:
    status = file.stat()
    key, state = os.fspath(file), [status.st_size, status.st_mtime_ns]
    if cache.get(key, [])[:2] != state:
        with file.open("rb") as stream:
            cache[key] = [*state, hashlib.file_digest(stream, "sha256").hexdigest()]
    return cache[key][2]
