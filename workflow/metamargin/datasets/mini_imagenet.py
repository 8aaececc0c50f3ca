"""miniImageNet (Vinyals et al., 2016), in the split of Ravi and Larochelle (2017)."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from metamargin.data.sources.entry import File, Labels
from metamargin.data.sources.labels import Tables, from_class_folders
from metamargin.data.sources.listed_images import from_lists
from metamargin.datasets.base import Benchmark, PerSplit

DOWNLOAD = {
    "revision": "bd8779f9d33c061ea6e75fdd3bce4e43dd679060",
    "mirrors": ["https://huggingface.co/datasets/timm/mini-imagenet/resolve/{revision}/data"],
    "gigabytes": 7,
    "files": [{"name": f"train-{i:05d}-of-00013.parquet"} for i in range(13)]
    + [{"name": f"validation-{i:05d}-of-00003.parquet"} for i in range(3)],
}


class MiniImageNet(Benchmark):
    """600 photographs of each of 100 ImageNet classes, which are named by WordNet id."""

    settings = {"title": "miniImageNet", "download": DOWNLOAD}
    classes = PerSplit(64, 16, 20)
    images = PerSplit(38_400, 9_600, 12_000)
    seen_in_imagenet = "the test classes"
    standard = "the paper"

    def caveats(self, facts: Mapping[str, Any]) -> Iterator[str]:
        """Add, for the hub's copy, that the origin of its images is unknown."""
        yield from super().caveats(facts)
        if facts.get("revision") == DOWNLOAD["revision"]:
            yield (
                "Hugging Face's copy of miniImageNet has Ravi and Larochelle's classes, but its "
                "600 images of each may be another sample."
            )

    def recognises(self, files: Sequence[File]) -> bool:
        """Return whether the paths hold WordNet ids, all of which are miniImageNet's."""
        named = {found for file in files for found in re.findall(r"n\d{8}", file.path)}
        return bool(named) and named <= self.splits.keys()

    def parquet_classes(self, path: Path) -> Sequence[str] | None:
        """Leave out Hugging Face's test files, whose images are not among the 60,000."""
        return None if path.name.startswith("test-") else sorted(self.splits)

    def label(self, images: Sequence[File], tables: Tables) -> Labels:
        """Label by class folders if there are any, and else by CSV files."""
        in_class_folders = any(folder in self.splits for file in images for folder in file.folders)
        lists = {table: tables[table] for table in tables if table.is_csv}
        listed = not in_class_folders and from_lists(images, lists, self.reading)
        return listed or from_class_folders(images, self.reading.class_depth)
