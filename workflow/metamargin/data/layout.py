"""The rules by which a source's files become labelled images, and its classes are split."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from metamargin.data.reading import Reading
from metamargin.data.sources.entry import Entry, File, Labels
from metamargin.data.sources.labels import Tables
from metamargin.data.sources.readers import label_images
from metamargin.data.sources.unread import content_to_keep

if TYPE_CHECKING:
    from metamargin.data.store import Contents


class Layout:
    """The rules for a user's own images. A benchmark overrides those that differ for it."""

    #: What the config's `layout` calls it.
    name = "folders"
    #: The side at which images are stored, unless the config sets one or the source has less.
    store_size = 160
    #: The study settings that suit the images. They hold where the user sets none.
    recipe: Mapping[str, Any] = {}
    #: The names of files that hold many images, which `unbundle` reads.
    bundles: tuple[str, ...] = ()
    #: A Parquet file's columns for the image and its class.
    parquet_columns = ("image", "label")

    reading = Reading()

    def read_with(self, settings: Mapping[str, Any] | None) -> Self:
        """Return the same rules, for a new reading with a dataset's `class_depth` and `columns`."""
        layout = copy(self)
        layout.reading = Reading(settings)
        return layout

    @property
    def drops_copies(self) -> bool:
        """Whether identical images are left out. By default only a benchmark keeps them."""
        asked = self.reading.drop_duplicates
        return self.name == Layout.name if asked is None else asked

    @property
    def pools_images(self) -> bool:
        """Whether it disregards the split that a source gives each image."""
        return False

    def content_of(self, table: Entry) -> bytes:
        """Return the content of a file that may hold labels, or nothing if it is passed over."""
        if table.file.is_always_read:
            return bytes(table.read())
        may_label = self.name == Layout.name and not self.reading.class_depth
        return content_to_keep(table) if may_label else b""

    def recognises(self, files: Sequence[File]) -> bool:
        """Return whether these images and folders look like a copy in this layout."""
        return False

    def parquet_classes(self, path: Path) -> Sequence[str] | None:
        """Return the classes that a Parquet file's labels index, or None to leave the file out.

        Given no classes, the reader takes those that the file itself records.
        """
        return ()

    def unbundle(self, entry: Entry) -> Iterator[Entry]:
        """Yield the images in a file that `bundles` names."""
        raise NotImplementedError

    def label(self, images: Sequence[File], tables: Tables) -> Labels:
        """Return each image's class."""
        return label_images(images, tables, self.reading)

    def standardise(self, labels: Labels) -> Labels:
        """Return the labels as they are stored, whichever form of the source gave them."""
        return labels

    def extend(self, contents: "Contents") -> "Contents":
        """Return what is stored: the source's images, and any classes that are made from them."""
        return contents

    def original(self, name: str) -> str:
        """Return the source's class from which a stored class was made. They share a split."""
        return name

    def standard_split(self, classes: Sequence[str]) -> Mapping[str, str] | None:
        """Return each class's split, or None if the source or the config decides."""
        return None


FOLDERS = Layout()
