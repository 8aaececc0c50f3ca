"""EuroSAT in RGB (Helber et al., 2019), with the class names and prompt of CoOp."""

from collections.abc import Sequence

from metamargin.data.sources.entry import File, Labels
from metamargin.datasets.base import Benchmark, PerSplit

DOWNLOAD = {
    "revision": "c877bcd43f099cd0196738f714544e355477f3fd",
    "mirrors": ["https://huggingface.co/datasets/torchgeo/eurosat/resolve/{revision}"],
    "gigabytes": 0.1,
    "files": [{"name": "EuroSAT.zip", "md5": "c8fa014336c82ac7804f0398fcb19387"}],
}


class EuroSat(Benchmark):
    """Satellite images of ten kinds of land, at 64 pixels. In episodes, all of its classes test."""

    settings = {
        "title": "EuroSAT",
        "download": DOWNLOAD,
        "prompts": ["a centered satellite photo of {}."],
    }
    classes = PerSplit(0, 0, 10)
    images = PerSplit(0, 0, 27_000)
    store_size = full_size = 64
    keeps_image_splits = True

    def recognises(self, files: Sequence[File]) -> bool:
        """Return whether there is a folder for every class."""
        return {folder for file in files for folder in file.folders} >= self.splits.keys()

    def standardise(self, labels: Labels) -> Labels:
        """Call each class by its folder, also where CoOp's split file has its name in words."""
        folders = {words: folder for folder, words in self.names.items()}
        return super().standardise(
            {file: x._replace(name=folders.get(x.name, x.name)) for file, x in labels.items()}
        )
