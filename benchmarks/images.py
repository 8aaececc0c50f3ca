"""The images, once as JPEG files for the baselines and once as a store for metamargin."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.protocol import IMAGE_SIZE
from metamargin.data.layout import FOLDERS
from metamargin.data.prepare import prepare
from metamargin.data.sources.source import Source
from metamargin.data.splits import Images, write_split
from metamargin.datasets import BENCHMARKS, LAYOUTS

CACHE = Path("resources/bench")
#: Classes, and images in each. Only the test part's size bears on a timing.
SYNTHETIC = {"train": (64, 40), "validation": (16, 40), "test": (20, 600)}


def cached(sources: Sequence[Path], threads: int) -> Path:
    """The folder for `Setting.data`: of miniImageNet from `sources`, or else synthetic."""
    key = hashlib.sha256(str(sorted(path.resolve() for path in sources)).encode()).hexdigest()
    folder = CACHE.resolve() / (f"mini_imagenet-{key[:8]}" if sources else "synthetic")
    if not (folder / "split.json").exists():
        if not sources:
            return synthetic(folder, SYNTHETIC, threads)
        _unpack(sources, folder / "images")
        _prepare(folder, threads)
    return folder


def synthetic(folder: Path, parts: Mapping[str, tuple[int, int]], threads: int = 1) -> Path:
    """Fill a folder for `Setting.data` with each split's classes and images, and return it."""
    write_synthetic(folder / "images", parts)
    _prepare(folder, threads)
    return folder


def _prepare(folder: Path, threads: int) -> None:
    write_store(folder / "images", folder / "store", threads)
    write_split(folder / "split.json", [Images("bench", FOLDERS, str(folder / "store"))])


def write_store(images: Path, store: Path, threads: int) -> None:
    prepare(
        [images],
        store,
        dataset="bench",
        layout=FOLDERS,
        store_size=FOLDERS.store_size,
        threads=threads,
    )


def write_synthetic(folder: Path, parts: Mapping[str, tuple[int, int]]) -> None:
    """Smooth noise, which costs about as much to decode as a photograph."""
    random = np.random.default_rng(0)
    for part, (classes, count) in parts.items():
        for label in range(classes):
            home = folder / part / f"{part}{label:03d}"
            home.mkdir(parents=True, exist_ok=True)
            for number in range(count):
                coarse = Image.fromarray(random.integers(256, size=(21, 21, 3), dtype=np.uint8))
                coarse.resize((IMAGE_SIZE, IMAGE_SIZE)).save(home / f"{number}.jpg")


def _unpack(sources: Sequence[Path], folder: Path) -> None:
    parts = BENCHMARKS["mini_imagenet"].splits
    for example in Source(sources, LAYOUTS["mini_imagenet"]).examples():
        path = folder / parts[example.label] / example.label / f"{Path(example.name).stem}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(example.data, np.ndarray):
            Image.fromarray(example.data).save(path)
        else:
            path.write_bytes(example.data)
