"""The files on disk that a dataset's store depends on, and the role of each."""

from collections.abc import Sequence
from pathlib import Path

from metamargin.data.layout import Layout
from metamargin.data.sources.listing import Listing
from metamargin.data.sources.origins import is_loose, loose_entries, origins


def contents(paths: Sequence[Path], layout: Layout) -> list[tuple[str, Path]]:
    """Return each file with its role. An image's role is its split, class and name."""
    found, layout = origins(paths, layout.bundles), layout.read_with(layout.reading.settings)
    packed = [origin for origin in found if not is_loose(origin)]
    loose = (loose_entries(each, found, layout) for each in filter(is_loose, found))
    entries = [entry for each in loose for entry in each]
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
