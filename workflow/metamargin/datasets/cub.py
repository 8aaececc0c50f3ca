"""CUB-200-2011 (Wah et al., 2011), split as in CloserLookFewShot (Chen et al., 2019)."""

from collections.abc import Mapping, Sequence
from itertools import cycle

from metamargin.data.sources.csv_rows import text_of
from metamargin.data.sources.entry import File, Label, Labels
from metamargin.data.sources.labels import Tables, from_class_folders
from metamargin.datasets.base import Benchmark, PerSplit
from metamargin.errors import UserError

SHA256 = "0c685df5597a8b24909f6a7c9db6d11e008733779a671760afef78feb49bf081"
DOWNLOAD = {
    "mirrors": [
        "https://data.caltech.edu/records/65de6-vp158/files",
        "https://s3.amazonaws.com/fast-ai-imageclas",
    ],
    "gigabytes": 1.2,
    "files": [{"name": "CUB_200_2011.tgz", "sha256": SHA256, "bytes": 1_150_585_339}],
}


class Cub(Benchmark):
    """Photographs of 200 species of bird."""

    settings = {"title": "CUB", "download": DOWNLOAD}
    classes = PerSplit(100, 50, 50)
    images = PerSplit(5_885, 2_950, 2_953)
    seen_in_imagenet = "some of the test classes and images"
    standard = "the paper"

    def recognises(self, files: Sequence[File]) -> bool:
        """Return whether the folder of CUB's first class is there."""
        return any("001.Black_footed_Albatross" in file.folders for file in files)

    def label(self, images: Sequence[File], tables: Tables) -> Labels:
        """Label only the images that `images.txt` lists, since some copies hold others as well."""
        present, labels = set(images), {}
        lists = [file for file in tables if file.name.lower() == "images.txt"]
        for table in lists:
            for line in filter(str.strip, text_of(table, tables[table]).splitlines()):
                listed = File.at(table.origin, line.strip().split(maxsplit=1)[-1])
                file = listed._replace(folders=(*table.folders, "images", *listed.folders))
                if file not in present:
                    raise UserError(f"{table} lists {file}, which is missing. Get a complete copy.")
                labels[file] = Label(file.folders[-1], None, file.name)
        return labels if lists else from_class_folders(images)

    def standard_split(self, classes: Sequence[str]) -> Mapping[str, str]:
        """Deal the classes out in the order of their names."""
        return dict(zip(sorted(classes), cycle(("train", "validation", "train", "test"))))
