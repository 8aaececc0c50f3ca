"""The hash by which a local source of images is known."""

from collections.abc import Sequence
from pathlib import Path

from metamargin.data.layout import Layout
from metamargin.data.sources.entry import Entry
from metamargin.data.sources.label_files import has_rows
from metamargin.data.sources.listing import Listing
from metamargin.data.sources.origins import is_loose, loose_entries, origins
from metamargin.errors import UserError
from metamargin.storage.integrity import remembered, sha256_of
from metamargin.storage.naming import digest


def content_digest(sources: Sequence[Path], layout: Layout) -> str:
    """Return a hash of the images and their labels, wherever they lie.

    A file is read again only when the file system shows that it was changed, or is another.
    """
    try:
        contents = _contents(sources, layout)
        hashes = remembered("source hashes", [file for _, file in contents], sha256_of)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return digest(contents=sorted(zip((role for role, _ in contents), hashes, strict=True)))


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
        idle = {x.file for x in entries if x.path not in paths and _is_idle(x, layout)}
        return named + [(file.path, path) for file, path in on_disk.items() if file not in idle]
    listing = Listing(paths, entries, layout)
    listing.refuse_empty_classes()
    return [
        (f"{part or ''}/{name}/{image}", on_disk[file])
        for file, (name, part, image) in listing.labels.items()
    ]


def _is_idle(entry: Entry, layout: Layout) -> bool:
    """Say whether a file only lies beside the images, as a README does, and labels none."""
    if not entry.file.is_table or entry.file.is_always_read:
        return False
    return not has_rows(entry.file, layout.content_of(entry), layout.reading)
