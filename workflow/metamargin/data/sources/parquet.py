"""Images in the Parquet files of a Hugging Face dataset, as `<split>/<class>/<name>`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath

import pyarrow
from pyarrow.parquet import ParquetFile

from metamargin.data.sources.entry import PART_NAMES, Entry, File
from metamargin.errors import UserError


def parquet_entries(
    path: Path, classes: Sequence[str], columns: tuple[str, str]
) -> Iterator[Entry]:
    """Yield the rows as files. Numeric labels index `classes`, or else the file's own names."""

    image, target = columns

    def read(row: int) -> bytes:
        with _reading(path):
            return next(data for index, data in images if index == row) or b""

    with _reading(path), ParquetFile(path, buffer_size=2**20, pre_buffer=False) as table:
        if not {column.path for column in table.schema}.issuperset(
            [f"{image}.bytes", f"{image}.path", target]
        ):
            raise UserError(
                f"{path} needs the columns `{image}` (with `bytes` and `path`) and `{target}`, "
                f"and has {', '.join(table.schema_arrow.names)}."
            )
        classes = classes or _recorded_classes(table, target)
        part = PART_NAMES.get(path.stem.split("-")[0].lower())
        # Lazy, so that listing the names does not read the images.
        images = enumerate(_images(table, image))
        for row, record in enumerate(table.read([f"{image}.path", target]).to_pylist()):
            label = record[target]
            if classes and isinstance(label, int):
                label = classes[label] if 0 <= label < len(classes) else None
            if label is None:
                raise UserError(f"Row {row} of {path} has {record[target]}, no class, as label.")
            name = PurePosixPath((record[image] or {}).get("path") or f"{path.stem}-{row:06d}")
            folders = (part, str(label)) if part else (str(label),)
            yield Entry(File(path, folders, name.name), partial(read, row))


def _images(table: ParquetFile, column: str) -> Iterator[bytes | None]:
    for batch in table.iter_batches(batch_size=32, columns=[f"{column}.bytes"], use_threads=False):
        yield from batch.column(0).flatten()[0].to_pylist()


def _recorded_classes(table: ParquetFile, column: str) -> list[str]:
    try:
        features = json.loads(table.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        return features[column]["names"]
    except (TypeError, KeyError, ValueError):
        return []


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(
            f"{path} is cut off, damaged, or no Parquet file ({error}). Get a fresh copy."
        ) from error
