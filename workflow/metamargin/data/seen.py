"""Leaving out of a test the classes that a model has seen in training or validation."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from metamargin.data.splits import ClassSubset, Split
from metamargin.errors import UserError

#: A class with a larger share of seen images is seen. Benchmarks have a few stray copies.
STRAY_SHARE = 0.01
SEEN_PARTS = ("train", "validation")


def seen_names(split: Split) -> list[str]:
    """Return the names of the classes that a split trains or validates on."""
    return [name for part in SEEN_PARTS for name in split.trainable.subsets[part].classes]


def without_seen(
    split: Split, names: Collection[str], trained: Split | None, way: int, how_to_ask: str
) -> Split:
    """Return a split without the test classes that have one of the `names`, or seen images.

    Images are compared with those of the split that the model was `trained` on, if it is at hand.
    """
    test = split.subsets["test"]
    spellings = set(map(_spelling, names))
    parts = [trained.trainable.subsets[part] for part in SEEN_PARTS] if trained else []
    hashes = {x for subset in parts for row in subset.rows for x in _hashes(subset, row, test)}

    def is_seen(name: str, rows: Sequence[int]) -> bool:
        own = (_hashes(test, row, *parts) for row in rows) if hashes else ()
        copies = sum(not hashes.isdisjoint(image) for image in own)
        return _spelling(name) in spellings or copies > STRAY_SHARE * len(rows)

    unseen = [name for name, rows in test.classes.items() if not is_seen(name, rows)]
    if len(unseen) < min(way, len(test.classes)):
        seen = [name for name in test.classes if name not in unseen]
        raise UserError(
            f"The model was trained or validated on {len(seen)} of the {len(test.classes)} test "
            f"classes of {test.source}, such as '{seen[0]}', going by their names or images. That "
            f"leaves too few for `way: {way}`. To test on them all the same, {how_to_ask}."
        )
    return with_test_classes(split, unseen)


def with_test_classes(split: Split, unseen: Collection[str]) -> Split:
    """Return a split with only some of its test classes. Its facts count the others as seen."""
    test = split.subsets["test"]
    subsets = split.subsets | {"test": replace(test, classes={x: test.classes[x] for x in unseen})}
    left_out = {"seen_classes": len(test.classes) - len(unseen)}
    return Split(subsets, [*split.facts[:-1], *(facts | left_out for facts in split.facts[-1:])])


def _spelling(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())


def _hashes(subset: ClassSubset, row: int, *others: ClassSubset) -> Iterable[object]:
    """Yield the hash of an image's file, and of its pixels if the `others` have the same size."""
    yield from subset.store.digests[row : row + 1]
    if any(other.store.images.shape[1] == subset.store.images.shape[1] for other in others):
        yield hashlib.sha256(subset.store.images[row].tobytes()).digest()
