"""Which images a dataset is made of, and where its files go."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from metamargin.data import reading, store_check
from metamargin.data.content_hash import content_digest
from metamargin.data.layout import FOLDERS, Layout
from metamargin.data.sources.origins import is_loose, origins
from metamargin.data.split_fractions import SplitFractions, lacking_parts
from metamargin.datasets import BENCHMARKS, LAYOUTS
from metamargin.errors import UserError
from metamargin.planning import Settings, earlier_copies
from metamargin.storage.files import SCRATCH
from metamargin.storage.integrity import remembered, sha256_of
from metamargin.storage.naming import digest, slug

#: The side at which `all_way` stores photographs. Its backbones mostly take 224 pixels.
PRETRAINED_STORE_SIZE = 256


@dataclass(frozen=True)
class Download:
    """The job that fetches a dataset's files."""

    name: str
    #: The config's `download` block.
    settings: Settings

    @property
    def key(self) -> str:
        """A hash of the files. Mirrors are left out, since all serve the same bytes."""
        files = sorted(
            (file["name"], file.get("sha256", file.get("md5"))) for file in self.settings["files"]
        )
        return digest(files=files, revision=self.settings.get("revision"))

    @property
    def folder(self) -> str:
        """Where the files go."""
        return f"resources/downloads/{slug(self.name)}-{self.key}"

    @property
    def path(self) -> str:
        """The receipt that the job writes last."""
        return f"{self.folder}/complete"

    @property
    def mirrors(self) -> list[str]:
        """The addresses of the folders that hold the files."""
        revision = self.settings.get("revision", "")
        return [url.replace("{revision}", revision).rstrip("/") for url in self.settings["mirrors"]]


@dataclass(frozen=True)
class ImageSet:
    """Images that are decoded into one store."""

    name: str
    layout: str
    store_size: int
    #: Identifies the raw images.
    content: str
    sources: tuple[str, ...] = ()
    download: Download | None = None
    skip_unreadable: bool = False
    #: The config's `split` block. The store does not depend on it.
    split: Settings | None = None
    #: Its `class_depth`, `columns` and `drop_duplicates`, as far as they are set.
    reading: Settings | None = None
    #: The reader's version, where an earlier one misread the images. It sets their runs apart.
    reader: int | None = None

    @property
    def rules(self) -> Layout:
        """Its layout, with the user's settings for reading it."""
        return LAYOUTS[self.layout].read_with(self.reading)

    @property
    def keeps_copies_on_request(self) -> bool:
        """Whether the config keeps identical images that the default would leave out."""
        return LAYOUTS[self.layout].drops_copies and not self.rules.drops_copies

    @property
    def key(self) -> str:
        """A hash of everything that the store depends on."""
        return digest(
            content=self.content,
            layout=self.layout,
            store_size=self.store_size,
            skip_unreadable=self.skip_unreadable or None,
            reading={key: value for key, value in (self.reading or {}).items() if value} or None,
            # Stores and runs exist under this spelling of version 2.
            **({"rescaled": True} if self.reader == 2 else {"reader": self.reader}),
        )

    @property
    def folder(self) -> str:
        """The store's folder."""
        return f"resources/stores/{slug(self.name)}-{self.key}"

    @property
    def path(self) -> str:
        """The receipt that the job writes last."""
        return f"{self.folder}/complete"

    @property
    def threads(self) -> int:
        """Its cores: no more than a training job frees, or it would wait for several to end."""
        return 4 if self.sources else 1

    @property
    def inputs(self) -> list[str]:
        """The receipt of its download, if it has one."""
        return [self.download.path] if self.download else []

    def prepare(self, folder: Path, threads: int) -> None:
        """Decode its sources, or draw its images, into a store in `folder`."""
        from metamargin.data.prepare import prepare

        if not self.sources:
            BENCHMARKS[self.layout].draw(folder, self.store_size)
            return
        prepare(
            [Path(source) for source in self.sources],
            folder,
            dataset=self.name,
            layout=self.rules,
            store_size=self.store_size,
            threads=threads,
            skip_unreadable=self.skip_unreadable,
        )

    @contextmanager
    def scratch_store(self) -> Iterator[Path]:
        """Prepare its store in a temporary folder, and yield that."""
        if missing := [source for source in self.sources if not Path(source).exists()]:
            raise FileNotFoundError(f"{missing[0]} is yet to be downloaded again")
        SCRATCH.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=SCRATCH) as scratch:
            self.prepare(Path(scratch), self.threads)
            yield Path(scratch)


@dataclass(frozen=True)
class Splitting:
    """The job that divides a dataset's classes."""

    dataset: "Dataset"
    image_sets: Sequence[ImageSet]

    @property
    def path(self) -> str:
        """The file that lists each split's classes."""
        return self.dataset.split

    @property
    def inputs(self) -> list[str]:
        """The receipts of its stores."""
        return [images.path for images in self.image_sets]


@dataclass(frozen=True)
class Dataset:
    """Training, validation and test classes, from one image set or, across domains, from two."""

    name: str
    title: str
    key: str
    cross_domain: bool
    #: Whether its splits share their classes, and divide each one's images.
    by_image: bool = False
    #: The splits that have no classes, on purpose.
    lacks: list[str] = field(default_factory=list, compare=False)
    #: What an image–text model reads, as far as the config gives it.
    prompts: list[str] = field(default_factory=list, compare=False)
    class_names: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def trains(self) -> bool:
        """Whether a run can be trained on it."""
        return not self.by_image and "train" not in self.lacks

    @property
    def folder(self) -> str:
        """The folder of its split and stored episodes."""
        return f"resources/datasets/{slug(self.name)}-{self.key}"

    @property
    def split(self) -> str:
        """The file that lists each split's classes."""
        return f"{self.folder}/split.json"


def image_set(
    name: str, settings: Settings, bases: Sequence[Path], *, by_image: bool = False
) -> ImageSet:
    """Return a dataset's images. A relative `source` is looked for under each of `bases`."""
    layout = settings.get("layout", "folders")
    usual_size = LAYOUTS[layout].store_size
    if by_image and usual_size == FOLDERS.store_size:
        usual_size = PRETRAINED_STORE_SIZE
    size = settings.get("store_size", usual_size)
    skip, split = settings.get("skip_unreadable", False), _split(name, settings.get("split", {}))
    own = {key: settings[key] for key in reading.KEYS if key in settings} or None
    images = partial(ImageSet, name, layout, size, skip_unreadable=skip, split=split, reading=own)
    if layout in BENCHMARKS and BENCHMARKS[layout].edition:
        return images(f"edition {BENCHMARKS[layout].edition}")
    split_file = []
    if "split_file" in settings:
        wanted = "CoOp's JSON file, or a CSV file with a split column"
        split_file = [find(f"datasets.{name}.split_file", settings["split_file"], bases, wanted)]
    if "source" in settings:
        given = settings["source"]
        key, wanted = f"datasets.{name}.source", "the folder, archive or CSV file of the images"
        paths = [
            find(key, text, bases, wanted)
            for text in ([given] if isinstance(given, str) else given)
        ]
        if by_image and not split_file and len(paths) == 1:
            split_file = coops_split(paths[0])
        paths += split_file
        with reading.blamed_on(name):
            content = content_digest(paths, LAYOUTS[layout].read_with(own))
        return _rightly_read(images(content, tuple(map(str, paths))))
    if "download" not in settings:
        raise UserError(
            f"datasets.{name}: it has no download. Name your copy of its images, as in "
            f"`datasets: {{{name}: {{source: FOLDER}}}}`."
        )
    download = Download(name, settings["download"])
    files = tuple(f"{download.folder}/{file['name']}" for file in download.settings["files"])
    content = download.key + "".join(map(sha256_of, split_file))
    return _rightly_read(images(content, (*files, *map(str, split_file)), download))


def coops_split(source: Path) -> list[Path]:
    """Return the split file that lies in a dataset's folder as CoOp lays it out, if one does."""
    found = sorted(source.glob("split_zhou_*.json"))
    if len(found) > 1:
        raise UserError(f"{source} has several split files. Name one as a dataset's `split_file`.")
    return found


def _rightly_read(images: ImageSet) -> ImageSet:
    """Return an image set under the name that it has here, or a new one if it was misread."""
    if images.layout != FOLDERS.name:  # no reader has misread a benchmark
        return images
    renamed = (replace(images, reader=version) for version in range(store_check.READER, 1, -1))
    images = next(filter(_is_in_use, renamed), images)
    return replace(images, reader=store_check.READER) if _was_misread(images) else images


def _is_in_use(images: ImageSet) -> bool:
    """Say whether an image set has a store here, or a study whose store was deleted since."""
    return Path(images.folder).exists() or any(map(_is_in_a_study, _dataset_keys([images])))


def _is_in_a_study(key: str) -> bool:
    return any(key.encode() in path.read_bytes() for path in Path("results").glob("*/study.json"))


def _was_misread(images: ImageSet) -> bool:
    """Say whether an earlier reader's store differs from today's, which is made once to see."""
    folder = Path(images.folder)
    if not (store_check.has_older_reader(folder) and store_check.is_whole(folder)):
        return False
    is_unpacked = not images.download and all(map(is_loose, origins([*map(Path, images.sources)])))
    if not store_check.has_older_reader(folder, labels_known=is_unpacked):
        return False

    def compare(_: Path) -> str:
        from metamargin.data.store import Store

        with images.scratch_store() as scratch:
            is_same = Store.open(scratch).agrees_with(Store.open(folder))
        return "same" if is_same else "misread"

    try:
        index = folder / store_check.INDEX
        return remembered(f"reader {store_check.READER}", [index], compare) == ["misread"]
    except (ModuleNotFoundError, OSError) as error:
        _warn_unchecked(images.name, "read the images rightly", error)
        return False


def _warn_unchecked(name: str, doubt: str, error: Exception) -> None:
    logging.getLogger(__name__).warning(
        f"An earlier release prepared {name}, and whether it {doubt} could not be checked: "
        f"{error}. The next plan tries again."
    )


def dataset(
    name: str, settings: Settings, image_sets: Sequence[ImageSet], *, by_image: bool = False
) -> Dataset:
    """Return the dataset that is made of one image set or, across domains, of two."""
    usual_key, other_key = _dataset_keys(image_sets)
    tested, cross_domain = image_sets[-1], len(image_sets) > 1
    usual = Dataset(
        name,
        settings.get("title", name),
        usual_key,
        cross_domain,
        prompts=settings.get("prompts", []),
        class_names=settings.get("class_names", {}),
    )
    if by_image:
        key = digest(images=tested.key, by_image=True, drops_copies=tested.rules.drops_copies)
        return replace(usual, key=key, by_image=True)
    usual = replace(usual, lacks=[x for x in _lacks(tested) if x != "train" or not cross_domain])
    if not any(x.rules.drops_copies or x.keeps_copies_on_request for x in image_sets):
        return usual
    other = replace(usual, key=other_key)
    if Path(other.folder).exists() or _is_in_a_study(other.key):
        return other
    try:
        return other if earlier_copies.is_taken(usual, image_sets) else usual
    except (ModuleNotFoundError, OSError) as error:
        _warn_unchecked(name, "kept copies of images", error)
        return usual


def _lacks(images: ImageSet) -> list[str]:
    """Return the splits to which the config, or else a benchmark, gives no classes."""
    if images.split or images.layout not in BENCHMARKS:
        return lacking_parts(images.split)
    return lacking_parts(BENCHMARKS[images.layout].classes._asdict() | {"test": None})


def _dataset_keys(image_sets: Sequence[ImageSet]) -> tuple[str, str]:
    """Return a dataset's usual key, and one that also says which image sets drop their copies."""
    # Across domains all classes of the first set train, whatever its own split.
    key = partial(digest, images=[images.key for images in image_sets], split=image_sets[-1].split)
    return key(), key(drops_copies=[images.rules.drops_copies for images in image_sets])


def _split(name: str, given: Settings) -> Settings | None:
    """Check a `split` block now, rather than after a download, and sort its lists."""
    SplitFractions(name, given)
    tidy = {key: sorted(part) if isinstance(part, list) else part for key, part in given.items()}
    return {"seed": 0, **tidy} if given else None


def find(key: str, source: str, bases: Sequence[Path], wanted: str) -> Path:
    """Return the first existing path of `source` under `bases`, for the config's `key`."""
    candidates = [base / Path(source).expanduser() for base in bases]
    for path in candidates:
        if path.exists():
            return path
    tried = " or ".join(dict.fromkeys(str(path.absolute()) for path in candidates))
    raise UserError(f"{key}: there is nothing at {tried}. Give {wanted}.")
