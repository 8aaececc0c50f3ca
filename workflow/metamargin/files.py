"""Writing files so that a crash never leaves half of one, and versioning what is stored."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from metamargin.errors import UserError

#: The version that this release writes of each stored format. It reads all earlier ones too.
FORMAT_VERSIONS = {
    "store": 1,
    "split": 1,
    "episodes": 1,
    "checkpoint": 1,
    "model": 1,
    "training": 1,
    "evaluation": 1,
    "study": 1,
}


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` once the block has ended well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_leftovers(folder: Path) -> None:
    """Delete what killed writers left in a folder. The caller must hold the folder's lock."""
    for path in folder.glob(".*.tmp"):
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def stamp(kind: str, content: Mapping[str, Any]) -> str:
    """JSON text that opens with its format's name and version."""
    header = {"format": f"metamargin.{kind}", "version": FORMAT_VERSIONS[kind]}
    return json.dumps({**header, **content})


def unstamp(kind: str, text: str | bytes, path: Path) -> dict[str, Any]:
    """The content that `stamp` was given. `path` is where the text came from."""
    try:
        content = json.loads(text)
        found, version = content.pop("format"), int(content.pop("version"))
    except (ValueError, KeyError, TypeError, AttributeError):
        found, version = None, 0
    if found != f"metamargin.{kind}":
        raise DamagedFile(path, kind)
    if version > FORMAT_VERSIONS[kind]:
        raise UserError(
            f"{path} has version {version} of the {kind} format, and this release reads up to "
            f"version {FORMAT_VERSIONS[kind]}. Upgrade metamargin."
        )
    return content


def write_record(path: Path, kind: str, content: Mapping[str, Any]) -> None:
    write_text(path, stamp(kind, content) + "\n")


def read_record(path: Path, kind: str) -> dict[str, Any]:
    return unstamp(kind, path.read_bytes(), path)


class DamagedFile(UserError):
    def __init__(self, path: Path, kind: str) -> None:
        super().__init__(
            f"{path} is damaged, or is no {kind} file of metamargin. "
            "Delete it, and the workflow makes it again."
        )
