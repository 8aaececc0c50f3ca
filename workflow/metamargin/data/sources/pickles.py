"""Images in pickles of arrays, as `<split>/<class>/<number>`. No code is run."""

import collections
import pickle
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from metamargin.data.sources.entry import PART_NAMES, Entry, File
from metamargin.errors import UserError


def pickle_entries(path: Path) -> Iterator[Entry]:
    """Yield a pickle's images as files in class folders."""
    if re.search("train_phase_(val|test)$", path.stem.lower()):
        return  # further images of the training classes, which the benchmark does not use
    images, classes = _load(path)
    part = PART_NAMES.get(re.split(r"[-_]", path.stem.lower())[-1])
    for label, rows in classes.items():
        folders = (part, label) if part else (label,)
        for number, row in enumerate(rows):
            # A copy, since a view would keep this file in memory while the next one loads.
            yield Entry(File(path, folders, f"{number:06d}"), images[row].copy)


def load_arrays(file: IO[bytes], path: str) -> Any:
    """Unpickle arrays and plain containers, with a dictionary's keys as text."""
    try:
        # Latin-1 is the encoding that keeps the bytes of a Python 2 array.
        content = _ArrayUnpickler(file, encoding="latin1").load()
    except _Forbidden as error:
        raise UserError(
            f"{path} names {error}, and only arrays and plain containers are read from a pickle, "
            "since anything else can run code. Use another copy of the dataset."
        ) from None
    except Exception as error:  # A damaged pickle fails with errors of many types.
        raise UserError(
            f"{path} is cut off, damaged, or no pickle ({error}). Get a fresh copy."
        ) from error
    return {_text(k): v for k, v in content.items()} if isinstance(content, dict) else content


def _load(path: Path) -> tuple[np.ndarray, dict[str, list[int]]]:
    with path.open("rb") as file:
        content = load_arrays(file, str(path))
    try:
        if "image_data" in content:
            images = content["image_data"]
            classes = {_text(k): list(map(int, rows)) for k, rows in content["class_dict"].items()}
        else:
            images, classes = content["data"], _by_label(content)
        fits = images.dtype == np.uint8 and images.ndim == 4 and images.shape[3] == 3
        if fits and all(0 <= row < len(images) for rows in classes.values() for row in rows):
            return images, classes
    except (AttributeError, LookupError, TypeError, ValueError):
        pass
    raise UserError(
        f"{path} must hold a dictionary with `image_data`, a uint8 array of N×height×width×3, "
        "and `class_dict`, which lists each class's rows; or such an array as `data`, and `labels`."
    )


def _by_label(content: dict[str, Any]) -> dict[str, list[int]]:
    names = {int(number): _text(name) for name, number in content.get("catname2label", {}).items()}
    classes = collections.defaultdict(list)
    for row, label in zip(range(len(content["data"])), map(int, content["labels"]), strict=True):
        classes[names.get(label, str(label))].append(row)
    return classes


def _text(key: object) -> str:
    return key.decode() if isinstance(key, bytes) else str(key)


class _Forbidden(Exception):
    pass


def _plain_dtype(code: str, *_: object) -> np.dtype:
    dtype = np.dtype(code, copy=True)
    if dtype.kind not in "biufSU":
        raise _Forbidden(f"an array of type {dtype}")
    return dtype


# Stand-ins for NumPy's constructors, which can make arrays of objects out of raw memory.
_ADMITTED: dict[str, Any] = {
    "numpy.ndarray": None,
    "numpy.dtype": _plain_dtype,
    "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0, np.uint8),
    "numpy.core.multiarray.scalar": lambda dtype, data: np.frombuffer(
        data.encode("latin1") if isinstance(data, str) else data, dtype
    )[0],
    "numpy.core.numeric._frombuffer": lambda data, dtype, shape, order: np.frombuffer(
        data, dtype
    ).reshape(shape, order=order),
    "_codecs.encode": lambda text, _: text.encode("latin1"),
    "collections.OrderedDict": collections.OrderedDict,
    "collections.defaultdict": collections.defaultdict,
    "builtins.list": list,
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        known_as = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        if f"{known_as}.{name}" not in _ADMITTED:
            raise _Forbidden(f"{module}.{name}")
        return _ADMITTED[f"{known_as}.{name}"]
