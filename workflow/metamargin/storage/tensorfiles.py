"""Arrays with a versioned record and a checksum, in a safetensors file."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from metamargin.storage.files import DamagedFile, atomic, stamp, unstamp

Arrays = Mapping[str, np.ndarray]


def save(path: Path, kind: str, arrays: Arrays, content: Mapping[str, Any]) -> None:
    """Write arrays and their record, whole or not at all."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    record = stamp(kind, content)
    with atomic(path) as temporary:
        # safetensors makes its file private, which would lock out the user's colleagues.
        temporary.touch()
        mode = temporary.stat().st_mode
        try:
            save_file(arrays, temporary, {"record": record, "crc32": _checksum(record, arrays)})
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from error
        temporary.chmod(mode)


def load(path: Path, kind: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return a file's arrays and record, once its checksum is found right."""
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            content = unstamp(kind, metadata.get("record", ""), path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise DamagedFile(path, kind) from error
    if metadata.get("crc32") != _checksum(metadata["record"], arrays):
        raise DamagedFile(path, kind)
    return arrays, content


def _checksum(record: str, arrays: Arrays) -> str:
    checksum = zlib.crc32(record.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].data, zlib.crc32(name.encode(), checksum))
    return f"{checksum:08x}"
