"""What a source holds, and what would keep a study from running on it."""

import hashlib
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from metamargin.data import copies
from metamargin.data.class_split import ENOUGH_CLASSES, Classes, divide
from metamargin.data.decode_all import Unreadable, decode_all
from metamargin.data.layout import Layout
from metamargin.data.notes import Note
from metamargin.data.sources.source import Source
from metamargin.data.store import Picture
from metamargin.errors import UserError
from metamargin.wording import count

#: The side at which images are compared and shown.
SIDE = 80
SAMPLES = 5


@dataclass(frozen=True)
class Inspection:
    """What `inspect` found in a source."""

    layout: str
    #: Each split's classes.
    parts: dict[str, list[str]]
    #: Each class's number of readable images, less the copies that a study leaves out.
    counts: dict[str, int]
    #: Each readable image's width and height.
    sizes: list[tuple[int, int]]
    #: Each class's first images.
    samples: dict[str, list[Picture]]
    #: Groups of images with identical pixels, each image as its class and name.
    duplicates: list[list[tuple[str, str]]]
    unreadable: list[str]
    #: What else stops a study.
    problems: list[str]
    notes: list[Note]


def inspect(paths: Sequence[Path], layout: Layout, threads: int) -> Inspection:
    """Decode every image of a source, and gather its classes, sizes and faults."""
    source = Source(paths, layout)
    counts = dict.fromkeys(sorted(source.names), 0)
    samples: dict[str, list[Picture]] = {name: [] for name in counts}
    sizes, unreadable, alike = [], [], defaultdict(list)
    for image in decode_all(source, SIDE, threads, "Reading"):
        if isinstance(image, Unreadable):
            unreadable.append(image.problem)
            continue
        counts[image.label] += 1
        sizes.append(image.size)
        alike[hashlib.sha256(image.pixels.tobytes()).digest()].append((image.label, image.name))
        by_name = sorted([*samples[image.label], image], key=lambda picture: picture.name)
        samples[image.label] = by_name[:SAMPLES]

    problems = [f"No images in the class folder {folder}." for folder in source.empty]
    name = paths[0].absolute().name
    classes = Classes(name, source.layout, None, list(counts), source.parts, source.overlaps)
    duplicates = sorted(sorted(group) for group in alike.values() if len(group) > 1)
    groups = ([label for label, _ in group] for group in duplicates)
    notes = list(source.notes)
    if not layout.drops_copies:
        notes += copies.note_kept(groups, len(sizes), layout)
    try:
        parts = divide([classes], notes)
    except UserError as error:
        problems.append(f"{error} The counts above are for that split.")
        parts = divide([classes._replace(parts={}, overlaps={})])
    if layout.drops_copies:
        order = [label for labels in parts.values() for label in labels]
        place = {label: index for index, label in enumerate(order)}
        for group in duplicates:
            for label, _ in sorted(group, key=lambda image: place[image[0]])[1:]:
                counts[label] -= 1
        notes += copies.note_left_out(len(sizes) - sum(counts.values()))
    return Inspection(
        layout=layout.name,
        parts=parts,
        counts=counts,
        sizes=sizes,
        samples=samples,
        duplicates=duplicates,
        unreadable=sorted(unreadable),
        problems=problems,
        notes=notes,
    )


def describe(found: Inspection, query: int, limit: int | None) -> Iterator[str]:
    """The lines of a report, in which no list has more than `limit` entries."""

    def section(title: str, lines: Sequence[str]) -> Iterator[str]:
        yield f"\n{title}: {len(lines) or 'none'}"
        yield from (f"  {line}" for line in lines[:limit])
        if limit and len(lines) > limit:
            yield f"  and {len(lines) - limit:,} more, which --all lists"

    part_of = {name: part for part, names in found.parts.items() for name in names}
    yield f"{count(len(found.sizes), 'image')}, read with `layout: {found.layout}`"
    if found.sizes:
        for title, sides in zip(("Width", "Height"), zip(*found.sizes, strict=True), strict=True):
            yield f"{title} in pixels: {_spread(sides)}"
    smallest_first = sorted(found.counts.items(), key=lambda item: item[1])
    rows = [f"{images:>6,}  {part_of[name]:<10}  {name}" for name, images in smallest_first]
    yield from section("Classes, smallest first", rows)

    yield f"\n{'Split':<10}  Classes  Images  Images per class"
    for part, names in found.parts.items():
        counts = [found.counts[name] for name in names]
        yield f"{part:<10}  {len(names):>7,}  {sum(counts):>6,}  {_spread(counts)}"
    yield ""
    yield from _fit(found, query)

    yield from section("Unreadable files", found.unreadable)
    if found.unreadable:
        yield "  `skip_unreadable: true` leaves them out."
    across: list[str] = []
    within: list[str] = []
    for group in found.duplicates:
        line = " = ".join(f"{label}/{name} ({part_of[label]})" for label, name in group)
        (across if len({part_of[label] for label, _ in group}) > 1 else within).append(line)
    yield from section("Duplicates across splits", across)
    yield from section("Duplicates within a split", within)
    yield "\nHow the data was read"
    yield from (f"  {note.text}" for note in found.notes)
    if found.problems:
        yield from section("Problems that stop a study", found.problems)


def _spread(values: Sequence[int]) -> str:
    if len(set(values)) < 2:
        return f"{values[0]:,}" if values else ""
    return f"{min(values):,} to {max(values):,}, median {statistics.median_low(values):,}"


def _fit(found: Inspection, query: int) -> Iterator[str]:
    part, names = min(found.parts.items(), key=lambda item: len(item[1]))
    if len(names) < 2:
        yield f"No way fits: the {part} split needs at least 2 classes, and has {len(names)}."
    else:
        yield f"Largest way: {len(names)}, the number of {part} classes"
    if len(found.counts) < ENOUGH_CLASSES:
        yield "To tell so few classes apart, use `metamargin assess` and `metamargin predict`."
    name, images = min(found.counts.items(), key=lambda item: item[1])
    reason = f"'{name}' has {count(images, 'image')}"
    if images > query:
        yield f"Largest shot: {images - query} with `query: {query}`, since {reason}"
    else:
        advice = f"Keep shot + query within {images}" if images > 1 else "It needs at least 2"
        yield f"No shot fits with `query: {query}`: {reason}. {advice}."
