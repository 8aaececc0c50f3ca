"""The hash by which a local source of images is known."""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metamargin.data.layout import Layout
from metamargin.data.sources.listing import Listing
from metamargin.data.sources.origins import is_loose, loose_entries, origins
from metamargin.errors import UserError
from metamargin.storage.files import SCRATCH, write_text
from metamargin.storage.integrity import sha256_of
from metamargin.storage.naming import digest

HASH_CACHE = SCRATCH / "source-hashes.json"


def content_digest(sources: Sequence[Path], layout: Layout) -> str:
    """Return a hash of the images and their labels, wherever they lie.

    A file is read again only when the file system shows that it was changed, or is another.
    """
    try:
        cache = json.loads(HASH_CACHE.read_bytes())
    except (OSError, ValueError):
        cache = {}
    before = dict(cache)
    try:
        files = [(role, _file_hash(file, cache)) for role, file in _contents(sources, layout)]
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if cache != before:
        with contextlib.suppress(OSError):  # a read-only folder only costs time
            write_text(HASH_CACHE, json.dumps(cache))
    return digest(contents=sorted(files))


def _contents(paths: Sequence[Path], layout: Layout) -> list[tuple[str, Path]]:
    """Return each file with its role. An image's role is its split, class and name."""
    found = origins(paths, layout.bundles)
    packed = [origin for origin in found if not is_loose(origin)]
    loose = filter(is_loose, found)
    entries = [entry for origin in loose for entry in loose_entries(origin, found, layout)]
    on_disk = {entry.file: entry.path for entry in entries if entry.path}
    if packed or any(file.name in layout.bundles for file in on_disk):
        # Opening archives would slow planning down, so they count whole, with all that lies beside
        # them. Among several, a name such as train.zip gives a split.
        named = [(origin.name if len(found) > 1 else ".", origin) for origin in packed]
        return named + [(file.path, path) for file, path in on_disk.items()]
    listing = Listing(paths, entries, layout)
    listing.refuse_empty_classes()
    return [
        (f"{part or ''}/{name}/{image}", on_disk[file])
        for file, (name, part, image) in listing.labels.items()
    ]


def _file_hash(file: Path, cache: dict[str, list[Any]]) -> str:
    status = file.stat()
    # Files that swap names may agree in all but their inodes.
    state = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
    if cache.get(str(file), [])[: len(state)] != state:
        cache[str(file)] = [*state, sha256_of(file)]
    return cache[str(file)][len(state)]
