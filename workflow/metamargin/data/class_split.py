"""Which classes train, which validate and which test, going by their names alone."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from metamargin.data.layout import Layout
from metamargin.data.notes import Note
from metamargin.data.split_fractions import HELD_OUT, PARTS, SplitFractions, lacking_parts, shuffled
from metamargin.errors import UserError

#: For the usual five ways in each split.
ENOUGH_CLASSES = 15


class Classes(NamedTuple):
    """What the division needs to know of one image set."""

    dataset: str
    layout: Layout
    #: The config's `split` block.
    split: Mapping[str, Any] | None
    names: Sequence[str]
    #: Each class's split, where the source gives it one.
    parts: Mapping[str, str]
    #: The splits of each class that the source puts in several.
    overlaps: Mapping[str, Sequence[str]]


def divide(image_sets: Sequence[Classes], notes: list[Note] | None = None) -> dict[str, list[str]]:
    """Return each split's classes, sorted, and add to `notes` how they were chosen.

    The first set gives those that train, and the last the rest.
    """
    notes = [] if notes is None else notes
    first, last = image_sets[0], image_sets[-1]
    originals = {name: last.layout.original(name) for name in last.names}
    chosen = _assign(last._replace(names=list(dict.fromkeys(originals.values()))), notes)
    assigned = {
        name: chosen[original] for name, original in originals.items() if original in chosen
    }
    parts = {
        part: sorted(name for name in last.names if assigned.get(name) == part) for part in PARTS
    }
    if len(image_sets) > 1:
        parts["train"] = _unseen(first, last, parts["validation"] + parts["test"], notes)
    elif unused := [name for name in last.names if name not in assigned]:
        notes.append(Note(f"`split` leaves out {len(unused)} classes, such as '{unused[0]}'."))
    unwanted = lacking_parts(last.split)
    if last.split and (empty := [x for x in PARTS if not parts[x] and x not in unwanted]):
        raise UserError(
            f"datasets.{last.dataset}.split leaves none of the {len(last.names)} classes for "
            f"`{empty[0]}`. Give it a larger share."
        )
    train, validation, test = (len(parts[part]) for part in PARTS)
    notes.append(Note(f"Classes: {train:,} training, {validation:,} validation, {test:,} test."))
    return parts


def _assign(classes: Classes, notes: list[Note]) -> Mapping[str, str]:
    if classes.split:
        notes.append(Note("The classes are split as the config's `split` says."))
        return SplitFractions(classes.dataset, classes.split).assign(classes.names)
    if standard := classes.layout.standard_split(classes.names):
        notes.append(Note("Each class is in the split that the benchmark gives it."))
        return standard
    if classes.overlaps:
        name, parts = min(classes.overlaps.items())
        others = len(classes.overlaps) - 1
        raise UserError(
            f"The class '{name}' of {classes.dataset} is in both the {parts[0]} and the {parts[1]} "
            f"split{f', and {others} more are in several' if others else ''}. Few-shot learning "
            "tests on unseen classes, so keep each class in one. Or pool the images and split "
            "them by class: give the dataset `split: {validation: 0.2, test: 0.2}`. If they are "
            "different classes in different groups, set `class_depth`. To test all classes on "
            "the source's own test images, give the study `protocol: all_way`."
        )
    # A source's only split is no more than a wrapping folder.
    if len(set(classes.parts.values())) > 1:
        notes.append(Note("The classes are split as in the source."))
        return _completed(classes, notes)
    notes.append(Note("The classes are split 60 / 20 / 20 at random. `split` chooses otherwise."))
    return SplitFractions(classes.dataset, {}).assign(classes.names)


def _completed(classes: Classes, notes: list[Note]) -> dict[str, str]:
    """The source's own splits. One that it lacks is taken from its training classes."""
    parts = {name: classes.parts.get(name, "train") for name in classes.names}
    training = shuffled(name for name in parts if parts[name] == "train")
    for part in set(PARTS[1:]) - set(parts.values()):
        taken = training[: min(round(HELD_OUT * len(parts)), len(training) // 2)]
        parts |= dict.fromkeys(taken, part)
        text = (
            f"The source has no {part} split, so {len(taken)} of its {len(training)} "
            "training classes form it. Set `split` to choose otherwise."
        )
        notes.append(Note(text, affects_results=True))
    return parts


def _unseen(first: Classes, last: Classes, held_out: Sequence[str], notes: list[Note]) -> list[str]:
    """The classes of `first` whose names are not among those held out of `last`."""
    taken = {name.casefold() for name in held_out}
    shared = sorted(name for name in first.names if name.casefold() in taken)
    if shared:
        message = (
            f"{len(shared)} classes of {first.dataset}, such as '{shared[0]}', do not train, "
            f"because classes of {last.dataset} with the same names validate or test."
        )
        if len(first.names) - len(shared) < 2:
            raise UserError(f"{message} That leaves too few. If they differ, rename them.")
        notes.append(Note(message, affects_results=True))
    return sorted(set(first.names) - set(shared))
