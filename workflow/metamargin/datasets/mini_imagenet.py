"""miniImageNet's classes, and the same labels from each form in which people hold it."""

import csv
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from metamargin.data.sources.csv_images import from_csv
from metamargin.data.sources.entry import PART_NAMES, File, Labels
from metamargin.data.sources.labels import Tables, from_class_folders
from metamargin.errors import UserError

CLASSES = Path(__file__).with_suffix(".csv")


def mini_imagenet_parts() -> dict[str, str]:
    """Each WordNet id's part in the split of Ravi and Larochelle (2017)."""
    with CLASSES.open(encoding="utf-8", newline="") as file:
        return {row["wnid"]: PART_NAMES[row["split"]] for row in csv.DictReader(file)}


def label_mini_imagenet(images: Sequence[File], tables: Tables) -> Labels:
    parts = mini_imagenet_parts()
    in_class_folders = any(folder in parts for file in images for folder in file.folders)
    labels = {} if in_class_folders else from_csv(images, tables)
    return as_mini_imagenet(labels or from_class_folders(images))


def as_mini_imagenet(labels: Labels) -> Labels:
    """Some copies are split by image, so their parts are pooled and the official ones given."""
    parts = mini_imagenet_parts()
    uses = Counter((label.name, label.image) for label in labels.values())
    clashing = {name for (name, _), count in uses.items() if count > 1}
    for file, label in labels.items():
        if label.name not in parts:
            raise UserError(
                f"{file} is in the class '{label.name}', which is not among miniImageNet's 100 "
                f"WordNet ids (listed in {CLASSES}). One folder of images needs train.csv, val.csv "
                "and test.csv beside it, and other classes need a dataset name of their own."
            )
        # Parts that each number their images from 0 must not collide when pooled.
        clashes = label.part and label.name in clashing
        image = f"{label.part}/{label.image}" if clashes else label.image
        labels[file] = label._replace(part=parts[label.name], image=image)
    return labels
