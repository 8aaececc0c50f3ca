"""What every kind of source is reduced to: a stream of files with paths."""

import re
import unicodedata
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from metamargin.errors import UserError

if TYPE_CHECKING:
    from metamargin.data.decode import ImageData

#: A file is read into memory whole.
MAX_FILE_BYTES = 256 * 2**20

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
)
#: A regular expression for any of them.
IMAGE_SUFFIX = rf"\.(?:{'|'.join(suffix[1:] for suffix in IMAGE_SUFFIXES)})"
CSV_SUFFIXES = (".csv", ".tsv")
JSON_SUFFIXES = (".json", ".jsonl")
TEXT_SUFFIXES = (".txt",)
#: Files of labels that are read.
LIST_SUFFIXES = (*CSV_SUFFIXES, *JSON_SUFFIXES, *TEXT_SUFFIXES)
WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
PICKLE_SUFFIXES = (".pkl", ".pickle")
#: Files that may hold labels, and of which only the name is looked at.
BINARY_SUFFIXES = (*WORKBOOK_SUFFIXES, *PICKLE_SUFFIXES, ".parquet", ".mat", ".npy", ".npz", ".h5")
ARCHIVE_SUFFIX = re.compile(r"\.(zip|tar(\.(gz|bz2|xz|zst))?|tgz|tbz2?|txz|tzst)$", re.IGNORECASE)

#: The names that people give to each split.
PART_NAMES = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}

#: What annotation tools call the folder, or the class, of images that nobody has labelled.
UNTAGGED = re.compile(r"_?(no[-_ ]?labels?|un(labell?ed|tagged|annotated))", re.IGNORECASE)

#: Left by macOS, Windows, Python and network drives, as are names that start with . or ~$.
LITTER = {"__macosx", "$recycle.bin", "system volume information", "__pycache__", "@eadir"}


class File(NamedTuple):
    """A file or folder within a source."""

    #: The folder or archive that holds it.
    origin: Path
    folders: tuple[str, ...]
    #: Empty for a folder itself.
    name: str

    @classmethod
    def at(cls, origin: Path, path: str) -> "File":
        """Return the file at `path` within `origin`, however a system spells that path."""
        # macOS spells accents as two code points, and other systems as one.
        steps = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
        *folders, name = [step for step in steps if step not in ("", ".")] or [""]
        return cls(origin, tuple(folders), name)

    @classmethod
    def of(cls, path: Path) -> "File":
        """Return a file on disk, with its folder as the origin."""
        return cls(path.parent, (), path.name)

    def as_folder(self) -> "File":
        """Return the folder that has this path."""
        return File(self.origin, (*self.folders, self.name), "")

    @property
    def path(self) -> str:
        """The path within the origin."""
        return "/".join((*self.folders, self.name))

    @property
    def part(self) -> str | None:
        """The split that a file such as train.csv or val_labels.csv is named after."""
        ending = "labels?" if self.is_csv else "labels?|list|split"
        return PART_NAMES.get(re.sub(rf"([-_ ]({ending}))?\.\w+$", "", self.name.lower()))

    @property
    def is_folder(self) -> bool:
        """Whether it is a folder."""
        return not self.name

    @property
    def is_image(self) -> bool:
        """Whether its suffix is an image's."""
        return self.name.lower().endswith(IMAGE_SUFFIXES)

    @property
    def is_csv(self) -> bool:
        """Whether its suffix is a CSV file's."""
        return self.name.lower().endswith(CSV_SUFFIXES)

    @property
    def is_table(self) -> bool:
        """Whether it may say which class each image has."""
        return self.name.lower().endswith((*LIST_SUFFIXES, *BINARY_SUFFIXES, ".xml"))

    @property
    def is_always_read(self) -> bool:
        """Whether it is a table that every layout is given: a CSV file, or CUB's list of images."""
        return self.is_csv or self.name.lower() == "images.txt"

    @property
    def is_untagged(self) -> bool:
        """Whether it lies in a folder of images that nobody has labelled."""
        return any(map(UNTAGGED.fullmatch, self.folders))

    @property
    def is_litter(self) -> bool:
        """Whether it, or a folder above it, is hidden or a system's own."""
        return any(map(is_litter, (*self.folders, self.name)))

    def is_wanted(self, bundles: Collection[str] = ()) -> bool:
        """Return whether it is to be read: an image, a table, or one of the named `bundles`."""
        return (self.is_table or self.is_image or self.name in bundles) and not self.is_litter

    def __str__(self) -> str:
        return f"{self.origin}/{self.path}".removeprefix("./").removesuffix("/")


class Label(NamedTuple):
    """An image's class, and the split that the source gives it."""

    name: str
    part: str | None
    #: What the image is called within its class.
    image: str


#: Images that belong to no class are left out.
Labels = dict[File, Label]


class Entry(NamedTuple):
    """A file of a source, and the means to read it."""

    file: File
    #: Works once, and only until the next entry is drawn, because archives are streamed.
    read: Callable[[], "ImageData"]
    #: Where it is a file on disk.
    path: Path | None = None
    #: Where the source is a file of labels.
    label: Label | None = None


def part_of_folder(name: str) -> str | None:
    """Return the split that a folder such as train or test_images is named after."""
    words = r"images?|imgs?|photos|data|set"
    return PART_NAMES.get(re.sub(rf"^({words})[-_ ]|[-_ ]?({words})$", "", name.lower()))


def is_litter(name: str) -> bool:
    """Return whether a name is that of a hidden file or of a system's own."""
    return name.startswith((".", "~$")) or name.lower() in LITTER


def check_size(file: File, size: int) -> None:
    """Refuse a file that is too large to read into memory."""
    if size > MAX_FILE_BYTES:
        raise UserError(
            f"{file} takes {size:,} bytes, and the limit for one file is {MAX_FILE_BYTES:,}. "
            "Shrink or remove it."
        )
