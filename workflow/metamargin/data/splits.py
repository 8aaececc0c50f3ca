"""Which classes train, which validate and which test."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from metamargin.data.sources import mini_imagenet_parts
from metamargin.data.store import Store
from metamargin.files import read_record, write_record

PARTS = ("train", "validation", "test")
#: The share of classes that validates, and the share that tests, where the source does not say.
HELD_OUT = 0.2


class Images(NamedTuple):
    name: str
    layout: str
    #: The store's folder, from the working directory.
    folder: str


@dataclass(frozen=True)
class Pool:
    """The classes of one part, and the store that holds their images."""

    part: str
    #: The name that the config gives those images.
    source: str
    store: Store
    classes: dict[str, range]

    @property
    def rows(self) -> np.ndarray:
        """All of the part's rows in the store, in rising order."""
        return np.concatenate([np.arange(rows.start, rows.stop) for rows in self.classes.values()])


@dataclass(frozen=True)
class Split:
    pools: dict[str, Pool]
    #: What each store holds, so that a table can say where that is not the paper's data.
    facts: list[dict[str, Any]]

    @classmethod
    def open(cls, path: Path) -> Self:
        record = read_record(path, "split")
        folders = {entry["store"] for entry in record["parts"].values()}
        stores = {folder: Store.open(Path(folder)) for folder in folders}
        pools = {}
        for part, entry in record["parts"].items():
            store = stores[entry["store"]]
            classes = {name: store.classes[name] for name in entry["classes"]}
            pools[part] = Pool(part, entry["source"], store, classes)
        return cls(pools, record["facts"])


def write_split(path: Path, image_sets: Sequence[Images]) -> None:
    """Given two image sets, all classes of the first train, and the second gives the rest."""
    parts: dict[str, dict[str, Any]] = {}
    facts = []
    for number, images in enumerate(image_sets):
        store = Store.open(Path(images.folder))
        assigned = assign(images.layout, store)
        if len(image_sets) > 1 and number == 0:
            assigned = dict.fromkeys(store.classes, "train")
        for part in PARTS[1:] if number else PARTS:
            classes = [name for name in store.classes if assigned.get(name) == part]
            parts[part] = {"source": images.name, "store": images.folder, "classes": classes}
        facts.append(
            {
                "name": images.name,
                "layout": images.layout,
                "classes": len(store.classes),
                "images": len(store.images),
                "source_side": store.source_side,
                "store_side": store.images.shape[1],
            }
        )
    write_record(path, "split", {"parts": parts, "facts": facts})


def assign(layout: str, store: Store) -> dict[str, str]:
    """Each class's part."""
    if layout == "mini_imagenet":
        return mini_imagenet_parts()
    if layout == "cub":
        cycle = ("train", "validation", "train", "test")
        return {name: cycle[number % 4] for number, name in enumerate(store.classes)}
    if store.parts:
        return store.parts
    # Ordered by a hash of the name: as good as a shuffle, and the same in every release.
    names = sorted(store.classes, key=lambda name: hashlib.sha256(name.encode()).digest())
    held = round(HELD_OUT * len(names))
    parts = ["test"] * held + ["validation"] * held + ["train"] * (len(names) - 2 * held)
    return dict(zip(names, parts, strict=True))
