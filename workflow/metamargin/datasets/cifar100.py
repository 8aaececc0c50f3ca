"""CIFAR-100 (Krizhevsky, 2009)."""

from collections.abc import Sequence

from metamargin.data.sources.entry import File
from metamargin.datasets.base import PerSplit
from metamargin.datasets.cifar_fs import DOWNLOAD, CifarFs


class Cifar100(CifarFs):
    """500 training and 100 test images of each class. In episodes, all of its classes test."""

    settings = {"title": "CIFAR-100", "download": DOWNLOAD}
    classes = PerSplit(0, 0, 100)
    images = PerSplit(0, 0, 60_000)
    recipe = {}  # a pretrained backbone keeps its own size and crop
    keeps_image_splits = True

    def recognises(self, files: Sequence[File]) -> bool:
        """Leave a copy to CIFAR-FS, which has the same images."""
        return False
