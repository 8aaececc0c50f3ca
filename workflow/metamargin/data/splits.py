"""A dataset's training, validation and test classes, and the stores that hold them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from metamargin.data import copies
from metamargin.data.class_split import ENOUGH_CLASSES, Classes, divide
from metamargin.data.layout import Layout
from metamargin.data.notes import Note, log_notes
from metamargin.data.store import Store
from metamargin.errors import UserError
from metamargin.storage.files import read_record, write_record
from metamargin.wording import count


class Images(NamedTuple):
    """A prepared store, and how the config asks for its classes to be split."""

    name: str
    layout: Layout
    #: The store's folder, from the working directory.
    folder: str
    #: The config's `split` block.
    split: Mapping[str, Any] | None = None
    #: That of the download which the images came from, if it has one.
    revision: str | None = None


@dataclass(frozen=True)
class ClassSubset:
    """The classes of one split, and the store that holds their images."""

    part: str
    #: The name that the config gives those images.
    source: str
    store: Store
    #: Each class's rows, in rising order.
    classes: Mapping[str, Sequence[int]]

    @property
    def rows(self) -> np.ndarray:
        """All of the split's rows in the store, in rising order."""
        return np.concatenate([np.empty(0, int), *map(np.asarray, self.classes.values())])

    def advice_on_few_classes(self, way: int) -> str:
        """Say what to do if it has too few classes, after any doubt on how they were read."""
        classes = len(self.store.classes)
        advice = "Lower `way`, add classes, or give it more of them with the dataset's `split`."
        if classes < min(ENOUGH_CLASSES, 3 * way):
            advice = (
                "A study tests on classes that it has not trained on, so it needs at least "
                f"{3 * way}. To tell your {classes} classes apart, you need no study: see "
                "`metamargin assess timm/resnet18.a1_in1k --support FOLDER`, and "
                "`metamargin predict`."
            )
        return " ".join([*(note.text for note in self.store.notes if note.affects_results), advice])

    def size_of(self, name: str) -> str:
        """Say how many images a class has, for a message."""
        size, stored = len(self.classes[name]), len(self.store.classes[name])
        text = count(size, "image")
        return text if size == stored else f"{text} ({stored:,} with the copies that are left out)"

    def class_of(self, row: int) -> str:
        """Return the class of a row of the store."""
        return next(name for name, rows in self.store.classes.items() if int(row) in rows)


@dataclass(frozen=True)
class Split:
    """A dataset's training, validation and test classes."""

    subsets: dict[str, ClassSubset]
    #: What each store holds, so that a table can say where that is not the paper's data.
    facts: list[dict[str, Any]]

    @property
    def by_image(self) -> bool:
        """Whether its parts share their classes, and divide each one's images."""
        return any(facts.get("by_image") for facts in self.facts)

    @property
    def trainable(self) -> Self:
        """The same with only the classes that a run may train and validate on."""
        if not self.by_image:
            return self
        unused = {x: replace(self.subsets[x], classes={}) for x in ("train", "validation")}
        return replace(self, subsets=self.subsets | unused)

    @classmethod
    def open(cls, path: Path, project: Path = Path()) -> Self:
        """Read a split's file, and open the stores that it names from the `project` folder."""
        record = read_record(path, "split")
        folders = {entry["store"] for entry in record["parts"].values()}
        stores = {folder: Store.open(project / folder) for folder in folders}
        subsets = {}
        for part, entry in record["parts"].items():
            store, left_out = stores[entry["store"]], entry.get("left_out", ())
            classes = _without(store, entry["classes"], left_out)
            subsets[part] = ClassSubset(part, entry["source"], store, classes)
        return cls(subsets, record["facts"])


def write_split(path: Path, image_sets: Sequence[Images]) -> None:
    """Write a dataset's split. Of two image sets the first trains, and the second does the rest."""
    stores = [Store.open(Path(images.folder)) for images in image_sets]
    facts = [*map(facts_of, image_sets, stores)]
    classes = [
        Classes(name, layout, split, [*store.classes], store.parts, store.overlaps)
        for (name, layout, _, split, _), store in zip(image_sets, stores, strict=True)
    ]
    notes: list[Note] = []
    divided = divide(classes, notes)
    log_notes(image_sets[-1].name, notes)
    facts[-1]["notes"] += notes
    sides = {part: 0 if part == "train" else len(stores) - 1 for part in divided}
    given = {}
    for part, side in sides.items():
        images = image_sets[side]
        given[part] = copies.Part(Path(images.folder), divided[part], images.layout.drops_copies)
    left_out, facts[-1]["shared_images"] = copies.find(given)

    parts: dict[str, dict[str, Any]] = {}
    for side, (images, store) in enumerate(zip(image_sets, stores, strict=True)):
        own = [part for part in sides if sides[part] == side]
        notes = [*copies.note_left_out(sum(len(left_out[part]) for part in own))]
        for part in own:
            kept = _without(store, divided[part], left_out[part])
            notes += _note_emptied(images.name, part, divided[part], kept)
            parts[part] = {"source": images.name, "store": images.folder, "classes": [*kept]}
            if left_out[part]:
                parts[part]["left_out"] = left_out[part]
        log_notes(images.name, notes)
        facts[side]["notes"] += notes
    write_record(path, "split", {"parts": parts, "facts": facts})


def facts_of(images: Images, store: Store) -> dict[str, Any]:
    """Return what a split records of one of its stores, and log any note on its copies."""
    name, layout = images.name, images.layout
    labels = [label for label, rows in store.classes.items() for _ in rows]
    groups = ([labels[row] for row in group] for group in store.duplicates)
    repeated = [] if layout.drops_copies else [*copies.note_kept(groups, len(labels), layout)]
    log_notes(name, repeated)
    return {
        "name": name,
        "layout": layout.name,
        "classes": len(store.classes),
        "images": len(store.images),
        "source_side": store.source_side,
        "store_side": store.images.shape[1],
        "own_split": bool(images.split),
        "unreadable": len(store.unreadable),
        "notes": [*store.notes, *repeated],
        **({"drops_copies": True} if layout.drops_copies else {}),
        **({"revision": images.revision} if images.revision else {}),
    }


def all_for_testing(source: str, folder: Path) -> tuple[Split, list[Note]]:
    """Return a split in which all classes of a store test, less its copies, and the notes on it."""
    store = Store.open(folder)
    part = copies.Part(folder, [*store.classes], drops_copies=True)
    left_out = copies.find({"test": part}).left_out["test"]
    subset = ClassSubset("test", source, store, _without(store, store.classes, left_out))
    return Split({"test": subset}, []), [*store.notes, *copies.note_left_out(len(left_out))]


def _without(store: Store, names: Iterable[str], rows: Iterable[int]) -> dict[str, Sequence[int]]:
    """Return each class's rows less some. A class with none left is dropped."""
    gone = set(rows)
    classes: dict[str, Sequence[int]] = {}
    for name in names:
        own = store.classes[name]
        if not gone or gone.isdisjoint(own):
            classes[name] = own
        elif kept := [row for row in own if row not in gone]:
            classes[name] = kept
    return classes


def _note_emptied(source: str, part: str, names: Sequence[str], kept: Iterable[str]) -> list[Note]:
    """Return a note on the classes that hold only copies, or raise an error if all do."""
    if not (emptied := sorted(set(names).difference(kept))):
        return []
    if len(emptied) == len(names):
        raise UserError(
            f"Every {part} image of {source} is a copy of an image in another split. Give it other "
            "images or, to keep copies, set `drop_duplicates: false` on each dataset."
        )
    text = f"Classes that hold only copies are left out: {len(emptied):,}, such as '{emptied[0]}'."
    return [Note(text, affects_results=True)]
