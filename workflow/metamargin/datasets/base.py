"""What a benchmark declares about itself."""

import csv
import inspect
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from metamargin.data.layout import Layout
from metamargin.data.sources.entry import PART_NAMES, Labels
from metamargin.errors import UserError


class PerSplit(NamedTuple):
    """A count for each split."""

    train: int
    validation: int
    test: int


class Benchmark(Layout):
    """A built-in dataset, named after its module.

    A CSV file of the same name, whose first column is the class and which has a column `split`,
    gives its classes and their standard split. A column `name` has what they are called in words.
    """

    #: Its entry in the config's `datasets`: `title`, `download`, `store_size` and so on.
    settings: Mapping[str, Any]
    #: What a whole copy holds.
    classes: PerSplit
    images: PerSplit
    #: A copy whose median shorter side is below this was shrunk. Photographs have over 330 pixels.
    full_size = 300
    #: What a backbone that was pretrained on ImageNet has seen of it.
    seen_in_imagenet = ""
    #: What a table's notes compare a copy with.
    standard = "the benchmark"
    #: Set where the images are drawn by `draw` and not read. It identifies the drawing.
    edition = 0
    #: Whether a copy's own splits of each class's images are kept, for `all_way`.
    keeps_image_splits = False

    def __init__(self) -> None:
        self.class_list = Path(inspect.getfile(type(self))).with_suffix(".csv")
        self.name = self.class_list.stem
        self.title: str = self.settings.get("title", self.name)

    @cached_property
    def splits(self) -> dict[str, str]:
        """Each class's split in the class list, which is empty if there is no such file."""
        return {name: PART_NAMES[row["split"]] for name, row in self._listed().items()}

    @cached_property
    def names(self) -> dict[str, str]:
        """Each class's name in words, where the class list has those."""
        return {name: row["name"] for name, row in self._listed().items() if "name" in row}

    @property
    def pools_images(self) -> bool:
        """Whether its class list gives the splits, whatever a copy says of each image."""
        return bool(self.splits) and not self.keeps_image_splits

    def _listed(self) -> dict[str, dict[str, str]]:
        text = self.class_list.read_text("utf-8") if self.class_list.exists() else ""
        return {next(iter(row.values())): row for row in csv.DictReader(text.splitlines())}

    def standard_split(self, classes: Sequence[str]) -> Mapping[str, str] | None:
        """Return the split of the class list."""
        return self.splits or None

    def standardise(self, labels: Labels) -> Labels:
        """Pool a copy's own splits, which may be by image, and give each class its standard one."""
        if not self.splits:
            return labels
        uses = Counter((label.name, label.image) for label in labels.values())
        clashing = {name for (name, _), count in uses.items() if count > 1}
        for file, label in labels.items():
            if label.name not in self.splits:
                raise UserError(
                    f"{file} is in the class '{label.name}', which is not among {self.title}'s "
                    f"{len(self.splits):,} (listed in {self.class_list}). One folder of images "
                    "needs train.csv, val.csv and test.csv beside it, and other classes need a "
                    "dataset name of their own."
                )
            if self.keeps_image_splits:
                continue
            # Splits that each number their images from 0 must not collide when pooled.
            clashes = label.part and label.name in clashing
            image = f"{label.part}/{label.image}" if clashes else label.image
            labels[file] = label._replace(part=self.splits[label.name], image=image)
        return labels

    def draw(self, folder: Path, side: int) -> None:
        """Write the store of a benchmark that has an `edition`."""
        raise NotImplementedError

    def caveats(self, facts: Mapping[str, Any]) -> Iterator[str]:
        """Yield a sentence for each way in which a stored copy is not the standard one."""
        copy = f"This copy of {self.title}"
        for noun, whole in (("classes", sum(self.classes)), ("images", sum(self.images))):
            if facts[noun] != whole:
                yield f"{copy} has {facts[noun]:,} {noun}, not {self.standard}'s {whole:,}."
                break
        if facts.get("own_split"):
            yield f"The classes of {self.title} are not split as in {self.standard}."
        if facts["source_side"] < self.full_size:
            yield f"{copy} is at {facts['source_side']} pixels, not at full size."
