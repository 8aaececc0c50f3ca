"""A dataset's training, validation and test classes, and the stores that hold them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from metamargin.data import copies
from metamargin.data.class_split import ENOUGH_CLASSES, Classes, divide
from metamargin.data.layout import Layout
from metamargin.data.notes import Note, log_notes
from metamargin.data.store import Store
from metamargin.storage.files import read_record, write_record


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
    classes: dict[str, range]

    @property
    def rows(self) -> np.ndarray:
        """All of the split's rows in the store, in rising order."""
        return np.concatenate([np.arange(rows.start, rows.stop) for rows in self.classes.values()])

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

    def class_of(self, row: int) -> str:
        """Return the class of a row of the store."""
        return next(name for name, rows in self.classes.items() if row in rows)


@dataclass(frozen=True)
class Split:
    """A dataset's training, validation and test classes."""

    subsets: dict[str, ClassSubset]
    #: What each store holds, so that a table can say where that is not the paper's data.
    facts: list[dict[str, Any]]

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read a split's file, and open the stores that it names."""
        record = read_record(path, "split")
        folders = {entry["store"] for entry in record["parts"].values()}
        stores = {folder: Store.open(Path(folder)) for folder in folders}
        subsets = {}
        for part, entry in record["parts"].items():
            store = stores[entry["store"]]
            classes = {name: store.classes[name] for name in entry["classes"]}
            subsets[part] = ClassSubset(part, entry["source"], store, classes)
        return cls(subsets, record["facts"])


def write_split(path: Path, image_sets: Sequence[Images]) -> None:
    """Write a dataset's split. Of two image sets the first trains, and the second does the rest."""
    stores = [Store.open(Path(images.folder)) for images in image_sets]
    classes = []
    facts: list[dict[str, Any]] = []
    for (name, layout, _, split, revision), store in zip(image_sets, stores, strict=True):
        names = list(store.classes)
        classes.append(Classes(name, layout, split, names, store.parts, store.overlaps))
        labels = [label for label, rows in store.classes.items() for _ in rows]
        groups = ([labels[row] for row in group] for group in store.duplicates)
        log_notes(name, repeated := copies.within_classes(groups, len(labels), layout))
        facts.append(
            {
                "name": name,
                "layout": layout.name,
                "classes": len(store.classes),
                "images": len(store.images),
                "source_side": store.source_side,
                "store_side": store.images.shape[1],
                "own_split": bool(split),
                "unreadable": len(store.unreadable),
                "notes": [*store.notes, *repeated],
                **({"revision": revision} if revision else {}),
            }
        )
    notes: list[Note] = []
    parts, divided = {}, divide(classes, notes)
    log_notes(image_sets[-1].name, notes)
    facts[-1]["notes"] += notes
    if len(stores) == 1:
        facts[0]["shared_images"] = copies.within_store(stores[0], divided)
    else:
        facts[-1]["shared_images"] = copies.across_stores(stores[0], stores[-1], divided)
    for part, names in divided.items():
        images = image_sets[0 if part == "train" else -1]
        parts[part] = {"source": images.name, "store": images.folder, "classes": names}
    write_record(path, "split", {"parts": parts, "facts": facts})
