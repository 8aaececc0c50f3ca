"""tieredImageNet (Ren et al., 2018), from the user's own copy of ImageNet.

The class list is that of github.com/renmengye/few-shot-ssl-public (MIT licence).
"""

import re
from collections.abc import Sequence

from metamargin.data.sources.entry import File, Label, Labels
from metamargin.data.sources.labels import Tables
from metamargin.datasets.base import Benchmark, PerSplit


class TieredImageNet(Benchmark):
    """The training images of 608 ImageNet classes, split by 34 broad categories."""

    settings = {"title": "tieredImageNet"}
    classes = PerSplit(351, 97, 160)
    images = PerSplit(448_695, 124_261, 206_209)
    recipe = {"image_size": 84, "augment": "padded_crop", "test_crop": False}
    store_size = full_size = 84
    seen_in_imagenet = "the test classes"

    def recognises(self, files: Sequence[File]) -> bool:
        """Return whether every class is there, and no other."""
        return set(map(_wordnet_id, files)) - {""} == self.splits.keys()

    def label(self, images: Sequence[File], tables: Tables) -> Labels:
        """Label by WordNet id, and leave out ImageNet's other classes and its validation images."""
        return {
            file: Label(name, None, file.name)
            for file in images
            if (name := _wordnet_id(file)) in self.splits and not file.name.startswith("ILSVRC")
        }


def _wordnet_id(file: File) -> str:
    found = re.search(r"n\d{8}", file.path)
    return found[0] if found else ""
