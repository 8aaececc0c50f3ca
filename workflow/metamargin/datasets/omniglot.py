"""Omniglot (Lake et al., 2015), in the split of Vinyals et al. (2016).

The class list is that of github.com/jakesnell/prototypical-networks (MIT licence).
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from metamargin.data.sources.entry import File, Label, Labels
from metamargin.data.sources.labels import Tables
from metamargin.datasets.base import Benchmark, PerSplit

if TYPE_CHECKING:
    from metamargin.data.store import Contents

DOWNLOAD = {
    "mirrors": ["https://raw.githubusercontent.com/brendenlake/omniglot/master/python"],
    "gigabytes": 0.02,
    "files": [
        {"name": "images_background.zip", "md5": "68d2efa1b9178cc56df9314c21c6e718"},
        {"name": "images_evaluation.zip", "md5": "6b91aef0f799c5bb55b94e3f2daec811"},
    ],
}
#: What ends a class's name, for no, one, two and three quarter turns anticlockwise.
TURNS = ("", "/rot090", "/rot180", "/rot270")


class Omniglot(Benchmark):
    """20 drawings of each of 1,623 characters. Each quarter turn of one is a class of its own."""

    settings = {"title": "Omniglot", "download": DOWNLOAD}
    classes = PerSplit(4 * 1_028, 4 * 172, 4 * 423)
    images = PerSplit(*(20 * count for count in classes))
    recipe = {"image_size": 28, "augment": False, "test_crop": False}
    store_size = full_size = 28

    def recognises(self, files: Sequence[File]) -> bool:
        """Return whether one of Omniglot's characters has its folder."""
        return any(_character(file) in self.splits for file in files)

    def label(self, images: Sequence[File], tables: Tables) -> Labels:
        """Label by alphabet and character. The authors' small subsets only repeat images."""
        return {
            file: Label(_character(file), None, file.name)
            for file in images
            if re.search(r"/character\d+$", _character(file))
            and not re.search(r"images_background_small\d", str(file))
        }

    def extend(self, contents: "Contents") -> "Contents":
        """Add each character's three turns as classes."""
        import numpy as np

        pictures = (
            picture._replace(label=picture.label + turn, pixels=np.rot90(picture.pixels, quarters))
            for picture in contents.pictures
            for quarters, turn in enumerate(TURNS)
        )
        names = {label + turn: files for label, files in contents.names.items() for turn in TURNS}
        return contents._replace(names=names, pictures=pictures)

    def original(self, name: str) -> str:
        """Return the character of which a class is a turn."""
        return re.sub(r"/rot\d+$", "", name)


def _character(file: File) -> str:
    return "/".join(file.folders[-2:])
