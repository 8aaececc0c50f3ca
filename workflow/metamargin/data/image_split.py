"""Dividing each class's images among the splits, for a protocol that tests on all classes."""

from collections.abc import Iterator
from pathlib import Path

from metamargin.data import copies
from metamargin.data.notes import Note, log_notes
from metamargin.data.split_fractions import PARTS, shuffled
from metamargin.data.splits import Images, facts_of
from metamargin.data.store import Store
from metamargin.errors import UserError
from metamargin.storage.files import write_record

#: CoOp's shares of a class's images, for a source that does not divide them itself.
TRAINING_SHARE, VALIDATION_SHARE = 0.5, 0.2


def write_image_split(path: Path, images: Images) -> None:
    """Write a split whose parts have the same classes. Its validation part may be empty."""
    store = Store.open(Path(images.folder))
    facts = facts_of(images._replace(split=None), store)
    facts["by_image"] = True
    notes: list[Note] = []
    part_of = _parts(images, store, notes)
    repeated = [*_copies(store, part_of)]
    if images.layout.drops_copies:
        part_of = {row: part_of[row] for row in part_of.keys() - {row for row, _ in repeated}}
        notes += copies.note_left_out(len(repeated))
    else:
        facts["shared_images"] = sum(part_of[x] == "test" != part_of[y] for x, y in repeated)

    parts, sizes = {}, []
    for part in PARTS:
        own = {row for row in part_of if part_of[row] == part}
        classes = [name for name, rows in store.classes.items() if not own.isdisjoint(rows)]
        if (own or part != "validation") and (lacking := store.classes.keys() - {*classes}):
            raise UserError(
                f"The class '{min(lacking)}' of {images.name} has no {part} image of its own. "
                "`all_way` needs the same classes in each split. Add images, or remove the class."
            )
        left_out = [row for row in range(len(store.names)) if row not in own] if own else []
        parts[part] = {
            "source": images.name,
            "store": images.folder,
            "classes": classes,
            "left_out": left_out,
        }
        sizes.append(len(own))
    notes.append(Note("Images: {:,} training, {:,} validation, {:,} test.".format(*sizes)))
    log_notes(images.name, notes)
    facts["notes"] += notes
    write_record(path, "split", {"parts": parts, "facts": [facts]})


def _parts(images: Images, store: Store, notes: list[Note]) -> dict[int, str]:
    """Return each row's split: the source's own, or else a random one."""
    # A benchmark's class list gives each class one split, and a lone split is a wrapping folder.
    is_benchmark = bool(images.layout.standard_split([*store.classes]))
    if not store.overlaps and (is_benchmark or len({*store.parts.values()}) < 2):
        text = "Each class's images are split 50 / 20 / 30 at random."
        if not images.layout.pools_images:
            text += " For another split, give the dataset a `split_file`."
        notes.append(Note(text, affects_results=True))
        return dict(_at_random(store))
    part_of = dict(_as_in_source(store))
    if "test" not in part_of.values():  # as in ImageNet, whose test labels are secret
        text = "The source has no test split, so its validation split is the test."
        notes.append(Note(text, affects_results=True))
        return {row: "train" if part == "train" else "test" for row, part in part_of.items()}
    return part_of


def _as_in_source(store: Store) -> Iterator[tuple[int, str]]:
    """In a class that has several splits, each image's name starts with its own."""
    for name, rows in store.classes.items():
        for row in rows:
            first = store.names[row].partition("/")[0]
            is_named = first in store.overlaps.get(name, ())
            yield row, first if is_named else store.parts.get(name, "train")


def _at_random(store: Store) -> Iterator[tuple[int, str]]:
    for rows in store.classes.values():
        by_name = {store.names[row]: row for row in rows}
        train, validation = (round(x * len(rows)) for x in (TRAINING_SHARE, VALIDATION_SHARE))
        parts = ["train"] * train + ["validation"] * validation + ["test"] * len(rows)
        yield from zip(map(by_name.__getitem__, shuffled(by_name)), parts, strict=False)


def _copies(store: Store, part_of: dict[int, str]) -> Iterator[tuple[int, int]]:
    """Yield each copy with its original. No test image decides which training images stay."""
    for group in store.duplicates:
        original, *others = sorted(group, key=lambda row: PARTS.index(part_of[row]))
        yield from ((row, original) for row in others)
