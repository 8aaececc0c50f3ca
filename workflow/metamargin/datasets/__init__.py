"""The built-in benchmarks. Each module here defines one subclass of `Benchmark`.

- `BENCHMARKS` holds them by name. Each has its `title`, and the `classes` and `images` that a whole
  copy holds in each split, as in `BENCHMARKS["cub"].images.train`.
- `LAYOUTS` holds what the config's `layout` may name. A stored dataset is a copy of a benchmark if
  its layout is that benchmark, whatever the config calls the dataset.
- `notes` says what a reader of a table must know about a stored dataset.

Planning imports this package, so importing it needs only the standard library.
"""

from collections.abc import Mapping
from typing import Any

from metamargin.catalogue.subclasses import subclasses_in
from metamargin.data.layout import FOLDERS, Layout
from metamargin.datasets.base import Benchmark
from metamargin.wording import count

BENCHMARKS: dict[str, Benchmark] = {
    name: kind() for name, kind in subclasses_in(__name__, Benchmark).items()
}
LAYOUTS: dict[str, Layout] = {FOLDERS.name: FOLDERS} | {
    name: benchmark
    for name, benchmark in BENCHMARKS.items()
    if "train_on" not in benchmark.settings
}


def class_names(layout: str, own: Mapping[str, str]) -> dict[str, str]:
    """Return the classes' names in words, as far as a benchmark or the user's `own` give them."""
    return {**(BENCHMARKS[layout].names if layout in BENCHMARKS else {}), **own}


def notes(facts: Mapping[str, Any], pretrained: str | None = None) -> list[str]:
    """Return the sentences that a table needs about one entry of a split's `facts`.

    `pretrained` is the name of a pretrained backbone that is tested on these images, so give it
    only with the last entry.
    """
    found = [f"{facts['name']}: {text}" for text, matters in facts.get("notes", []) if matters]
    if shared := facts.get("shared_images"):
        appear = "appears" if shared == 1 else "appear"
        found.append(f"{count(shared, 'test image')} also {appear} in training or validation.")
    if unreadable := facts.get("unreadable"):
        found.append(f"Left out of {facts['name']}: {count(unreadable, 'unreadable image')}.")
    if benchmark := BENCHMARKS.get(facts["layout"]):
        found += benchmark.caveats(facts)
        if pretrained and (seen := benchmark.seen_in_imagenet):
            found.append(f"Pretrained on ImageNet or the web, {pretrained} has seen {seen}.")
    return found
