"""Images in the Parquet files of a Hugging Face dataset, as `<split>/<class>/<name>`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath

import pyarrow
from pyarrow.parquet import ParquetFile

from metamargin.data.layout import FOLDERS, Layout
from metamargin.data.reading import advice_on_columns
from metamargin.data.sources.entry import PART_NAMES, Entry, File
from metamargin.errors import UserError


def parquet_entries(
    path: Path, classes: Sequence[str], layout: Layout, taken: set[tuple[str, ...]]
) -> Iterator[Entry]:
    """Yield the rows as files. Numeric labels index `classes`, or else the file's own names.

    `taken` collects the names given so far. A row is an image even if its name is not its own.
    """
    usual = dict(zip(("image", "label"), layout.parquet_columns, strict=True))
    image, target = (layout.reading.columns.get(key, name) for key, name in usual.items())

    def read(row: int) -> bytes:
        with _reading(path):
            return next(data for index, data in images if index == row) or b""

    with _reading(path), ParquetFile(path, buffer_size=2**20, pre_buffer=False) as table:
        paths, names = {column.path for column in table.schema}, table.schema_arrow.names
        is_plain = image in paths and "binary" in str(table.schema_arrow.field(image).type)
        if not (target in paths and (is_plain or f"{image}.bytes" in paths)):
            raise UserError(
                f"{path} needs the columns `{image}` (with `bytes` and `path`) and `{target}`. "
                + advice_on_columns(names)
            )
        others = [name for name in names if name != target and "label" in name.lower()]
        layout.reading.note_columns(image, target, others if layout.name == FOLDERS.name else [])
        classes = classes or _recorded_classes(table, target)
        part = PART_NAMES.get(path.stem.split("-")[0].lower())
        # Lazy, so that listing the names does not read the images.
        images = enumerate(_images(table, image if is_plain else f"{image}.bytes"))
        listed = table.read([column for column in (f"{image}.path", target) if column in paths])
        for row, record in enumerate(listed.to_pylist()):
            label = record[target]
            if classes and isinstance(label, int):
                label = classes[label] if 0 <= label < len(classes) else None
            if label is None:
                raise UserError(f"Row {row} of {path} has {record[target]}, no class, as label.")
            folders = (part, str(label)) if part else (str(label),)
            file = File(
                path, folders, PurePosixPath((record.get(image) or {}).get("path") or "").name
            )
            if file.is_folder or file.is_table or (*folders, file.name) in taken:
                file = file._replace(name=f"{path.stem}-{row:06d}")
            taken.add((*folders, file.name))
            yield Entry(file, partial(read, row))


def _images(table: ParquetFile, column: str) -> Iterator[bytes | None]:
    for batch in table.iter_batches(batch_size=32, columns=[column], use_threads=False):
        values = batch.column(0)
        yield from (
            values.flatten()[0] if pyarrow.types.is_struct(values.type) else values
        ).to_pylist()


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
