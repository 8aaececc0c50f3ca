"""How large a dataset will be, found without preparing it."""

from collections import Counter
from itertools import islice
from pathlib import Path

from metamargin.data.class_split import Classes, divide
from metamargin.data.prepare import store_side
from metamargin.data.reading import blamed_on
from metamargin.data.sources.source import Source
from metamargin.data.split_fractions import PARTS
from metamargin.datasets import BENCHMARKS
from metamargin.planning.cost import Size
from metamargin.planning.datasets import ImageSet

#: The images whose sizes stand for all.
SAMPLE = 24


def survey(images: ImageSet, *, all_train: bool = False, by_image: bool = False) -> Size:
    """Return the size of an image set: as listed if its files are here, else as published.

    A user's own download counts as empty until it is there. `all_train` is for the training
    side of a cross-domain dataset, and `by_image` for one whose splits share their classes.
    """
    if not images.sources or (images.download and not Path(images.download.path).exists()):
        counts = BENCHMARKS[images.layout].images if images.layout in BENCHMARKS else (0, 0, 0)
        found = {"train": sum(counts)} if all_train else dict(zip(PARTS, counts, strict=True))
        return Size(found, images.store_size)
    layout = images.rules
    with blamed_on(images.name):
        source = Source([Path(path) for path in images.sources], layout)
        source.refuse_empty_classes()
        side = store_side(list(islice(source.examples(), SAMPLE)), images.store_size)
    if by_image:
        parts_named = Counter(label.part for label in source.labels.values())
        return Size({part: parts_named[part] + parts_named[None] / 3 for part in PARTS}, side)
    names = list(source.names)
    classes = Classes(images.name, layout, images.split, names, source.parts, source.overlaps)
    parts = {"train": names} if all_train else divide([classes])
    return Size({part: sum(len(source.names[n]) for n in parts[part]) for part in parts}, side)
