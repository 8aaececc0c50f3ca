"""The hash by which a local source of images is known."""

import contextlib
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metamargin.data.deep_images import is_deep
from metamargin.data.layout import FOLDERS, Layout
from metamargin.data.sources.contents import contents
from metamargin.errors import UserError
from metamargin.storage.files import SCRATCH, write_text
from metamargin.storage.naming import digest

HASH_CACHE = SCRATCH / "source-hashes.json"


def content_digest(sources: Sequence[Path], layout: Layout = FOLDERS) -> str:
    """Return a hash of the images and their labels, wherever they lie."""
    return survey_content(sources, layout)[0]


def survey_content(sources: Sequence[Path], layout: Layout) -> tuple[str, bool]:
    """Return `content_digest`, and whether a loose image has more than 8 bits.

    A file is read again only when the file system shows that it was changed, or is another.
    """
    try:
        cache = json.loads(HASH_CACHE.read_bytes())
    except (OSError, ValueError):
        cache = {}
    before = dict(cache)
    try:
        files = [(role, *_known(file, cache)) for role, file in contents(sources, layout)]
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if cache != before:
        with contextlib.suppress(OSError):  # a read-only folder only costs time
            write_text(HASH_CACHE, json.dumps(cache))
    return digest(contents=sorted(each[:2] for each in files)), any(each[2] for each in files)


def _known(file: Path, cache: dict[str, list[Any]]) -> list[Any]:
    status = file.stat()
    key, state = os.fspath(file), [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    state.append(status.st_ino)  # files that swap names may agree in all the rest
    if cache.get(key, [])[:-2] != state:
        with file.open("rb") as stream:
            cache[key] = [
                *state,
                hashlib.file_digest(stream, "sha256").hexdigest(),
                is_deep(stream),
            ]
    return cache[key][-2:]
