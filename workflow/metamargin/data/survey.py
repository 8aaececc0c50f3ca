"""How large a dataset is and what preparing it will cost, found without preparing it."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from metamargin.data.class_split import Classes, divide
from metamargin.data.decode import decode
from metamargin.data.prepare import blamed_on, store_side
from metamargin.data.sources.source import Source
from metamargin.data.split_fractions import SplitFractions
from metamargin.data.store import INDEX, Store
from metamargin.datasets import BENCHMARKS, LAYOUTS
from metamargin.errors import UserError
from metamargin.planning.datasets import ImageSet
from metamargin.runtime import machine

#: The images that are decoded to time a local source.
SAMPLE = 24
#: One core's time for an image that is not at hand to be timed.
PHOTO_SECONDS, GLYPH_SECONDS = 0.005, 0.0007
CUB_CLASSES, CUB_IMAGES, MINI_IMAGENET_IMAGES_PER_CLASS = 200, 11_788, 600


class Pending(NamedTuple):
    store_bytes: int
    #: To prepare the store, once its source is at hand.
    seconds: float


@dataclass(frozen=True)
class Survey:
    """Nothing is known of a user's own download until it is there, so it counts as empty."""

    #: By part.
    images: dict[str, int]
    classes: dict[str, int]
    #: The side of the stored training images.
    store_side: int
    #: By folder, the stores that are yet to be prepared.
    pending: dict[str, Pending]


@dataclass(frozen=True)
class _Census:
    #: Each class's number of images.
    counts: Mapping[str, int]
    side: int
    #: None for a store that is complete.
    seconds: float | None
    parts: Mapping[str, str] = field(default_factory=dict)
    overlaps: Mapping[str, Sequence[str]] = field(default_factory=dict)


def survey(image_sets: Sequence[ImageSet]) -> Survey:
    """For one dataset: a single image set or, across domains, two."""
    found = [_census(images) for images in image_sets]
    classes, pending = [], {}
    for images, each in zip(image_sets, found, strict=True):
        split = images.split if each.counts else None
        names = list(each.counts)
        classes.append(
            Classes(images.name, LAYOUTS[images.layout], split, names, each.parts, each.overlaps)
        )
        if each.seconds is not None:
            size = sum(each.counts.values()) * each.side**2 * 3
            pending[images.folder] = Pending(size, each.seconds)
    parts = divide(classes)
    counts = {part: found[0 if part == "train" else -1].counts for part in parts}
    return Survey(
        images={part: sum(counts[part][name] for name in parts[part]) for part in parts},
        classes={part: len(names) for part, names in parts.items()},
        store_side=found[0].side,
        pending=pending,
    )


def _census(images: ImageSet) -> _Census:
    if Path(images.folder, INDEX).exists():
        store = Store.open(Path(images.folder))
        counts = {name: len(rows) for name, rows in store.classes.items()}
        return _Census(counts, store.images.shape[1], None, store.parts, store.overlaps)
    if images.layout == "glyphs":
        return _glyphs(images)
    if images.download and (images.layout != "folders" or not Path(images.download.path).exists()):
        counts = _published_counts(images)
        seconds = sum(counts.values()) * PHOTO_SECONDS / _cores(images)
        return _Census(counts, images.store_size, seconds)
    with blamed_on(images.name):
        return _listed(images)


def _glyphs(images: ImageSet) -> _Census:
    from metamargin.datasets.glyphs import CHARACTERS, DEAL, EXAMPLES  # Matplotlib is slow to load

    parts = {f"U+{ord(each):04X}": DEAL[i % len(DEAL)] for i, each in enumerate(CHARACTERS)}
    seconds = len(parts) * EXAMPLES * GLYPH_SECONDS
    return _Census(dict.fromkeys(parts, EXAMPLES), images.store_size, seconds, parts)


def _published_counts(images: ImageSet) -> dict[str, int]:
    if images.layout == "mini_imagenet":
        return dict.fromkeys(BENCHMARKS["mini_imagenet"].splits, MINI_IMAGENET_IMAGES_PER_CLASS)
    if images.layout != "cub":
        return {}
    # CUB's names come with its images, so those in `split` are taken on trust.
    named = SplitFractions(images.name, images.split or {}).named
    names = [*named, *(f"{number:03d}" for number in range(len(named), CUB_CLASSES))]
    return {name: (CUB_IMAGES + number) // len(names) for number, name in enumerate(names)}


def _listed(images: ImageSet) -> _Census:
    started = time.perf_counter()
    source = Source([Path(each) for each in images.sources], LAYOUTS[images.layout])
    source.refuse_empty_classes()
    listing = time.perf_counter() - started
    sample = list(islice(source.examples(), SAMPLE))
    side = store_side(sample, images.store_size)
    started = time.perf_counter()
    for example in sample:
        with suppress(UserError):  # preparing reports it, or skips it
            decode(example.data, example.where, side)
    decoding = (time.perf_counter() - started) / len(sample) * len(source) / _cores(images)
    counts = {name: len(files) for name, files in source.names.items()}
    # Preparing passes through the source twice: for the names, and for the images.
    return _Census(counts, side, 2 * listing + decoding, source.parts, source.overlaps)


def _cores(images: ImageSet) -> int:
    return min(images.threads, machine.cores())
