"""The rules by which a source's files become labelled images, and its classes are split."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from metamargin.data.sources.csv_images import from_csv
from metamargin.data.sources.entry import File, Labels
from metamargin.data.sources.labels import Tables, from_class_folders, is_flat


class Layout:
    """The rules for a user's own images. A benchmark overrides those that differ for it."""

    #: What the config's `layout` calls it.
    name = "folders"

    def recognises(self, images: Sequence[File]) -> bool:
        """Return whether these image files look like a copy in this layout."""
        return False

    def parquet_classes(self, path: Path) -> Sequence[str] | None:
        """Return the classes that a Parquet file's labels index, or None to leave the file out.

        Given no classes, the reader takes those that the file itself records.
        """
        return ()

    def label(self, images: Sequence[File], tables: Tables) -> Labels:
        """Return each image's class: by its folder or, if the images lie flat, by a CSV file."""
        return (is_flat(images) and from_csv(images, tables)) or from_class_folders(images)

    def standardise(self, labels: Labels) -> Labels:
        """Return the labels as they are stored, whichever form of the source gave them."""
        return labels

    def standard_split(self, classes: Sequence[str]) -> Mapping[str, str] | None:
        """Return each class's split, or None if the source or the config decides."""
        return None


FOLDERS = Layout()
