"""CIFAR-FS (Bertinetto et al., 2019), drawn from CIFAR-100 (Krizhevsky, 2009).

The class list is that of github.com/tristandeleu/pytorch-meta (MIT licence).
"""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from metamargin.data.sources.entry import PART_NAMES, Entry, File, Label, Labels
from metamargin.data.sources.labels import Tables
from metamargin.datasets.base import Benchmark, PerSplit
from metamargin.errors import UserError

DOWNLOAD = {
    "mirrors": ["https://www.cs.toronto.edu/~kriz"],
    "gigabytes": 0.17,
    "files": [{"name": "cifar-100-python.tar.gz", "md5": "eb9058c3a382ffc7106e4002c42a8d85"}],
}


class CifarFs(Benchmark):
    """CIFAR-100's training and test images pooled: 600 of each class, at 32 pixels."""

    settings = {"title": "CIFAR-FS", "download": DOWNLOAD}
    classes = PerSplit(64, 16, 20)
    images = PerSplit(38_400, 9_600, 12_000)
    recipe = {"image_size": 32, "augment": "padded_crop", "test_crop": False}
    store_size = full_size = 32
    seen_in_imagenet = "other images of many of the test classes"
    bundles = ("train", "test")
    parquet_columns = ("img", "fine_label")

    def recognises(self, files: Sequence[File]) -> bool:
        """Return whether there is the Python version's folder, or a folder for every class."""
        folders = {folder for file in files for folder in file.folders}
        return "cifar-100-python" in folders or folders >= self.splits.keys()

    def parquet_classes(self, path: Path) -> Sequence[str]:
        """Return the classes in alphabetical order, in which CIFAR-100 numbers them."""
        return sorted(self.splits)

    def unbundle(self, entry: Entry) -> Iterator[Entry]:
        """Yield the images in one of the Python version's pickles, under their own file names."""
        from metamargin.data.sources.pickles import load_arrays

        bundle = entry.file
        content = load_arrays(io.BytesIO(bytes(entry.read())), str(bundle))
        try:
            images = content["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            numbered = dict(enumerate(sorted(self.splits)))
            classes = [numbered[label] for label in content["fine_labels"]]
            rows = list(zip(classes, content["filenames"], images, strict=True))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"{bundle} lacks CIFAR-100's `data`, `fine_labels` or `filenames`. "
                "Get a fresh copy of its Python version."
            ) from error
        for label, name, image in rows:
            name = name.decode() if isinstance(name, bytes) else name
            yield Entry(File.at(bundle.origin, f"{bundle.path}/{label}/{name}"), image.copy)

    def label(self, images: Sequence[File], tables: Tables) -> Labels:
        """Label each image by its own folder, even the one for trains."""
        labels = {}
        for file in (image for image in images if image.folders):
            *above, name = file.origin.name, *file.folders
            splits = (PART_NAMES[step] for step in reversed(above) if step in PART_NAMES)
            labels[file] = Label(name, next(splits, None), file.name)
        return labels
