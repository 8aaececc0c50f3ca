"""Writing files so that a crash never leaves half of one, and versioning what is stored."""

import csv
import fcntl
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from metamargin.errors import UserError

#: What is kept here is no result, and can be lost. Planning writes nowhere else.
SCRATCH = Path(".snakemake", "metamargin")

#: The version that this release writes of each stored format. It reads all earlier ones too.
FORMAT_VERSIONS = {
    "store": 1,
    "split": 1,
    "episodes": 2,
    "backbone": 1,
    "checkpoint": 1,
    "model": 1,
    "head": 1,
    "classifier": 1,
    "training": 1,
    "evaluation": 1,
    "measurement": 1,
    "study": 2,
}

#: What spreadsheets save text in. Among all encodings, a few short names would often mislead.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1250", "cp1251", "cp1252", "cp932", "cp949", "gb18030", "big5"),
)
#: Windows-1252 is by far the commonest of them, so chardet's confidence in it counts this often.
WESTERN_WEIGHT = 2
#: Any other guess is doubtful below this confidence, or with less than this lead over a rival.
LEAST_CONFIDENCE = 0.01
LEAST_LEAD = 1.25


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` once the block has ended well.

    It lies in a folder of its own, which also catches a library's own temporary files.
    """
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp") / path.name
    temporary.parent.mkdir(parents=True)
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        shutil.rmtree(temporary.parent, ignore_errors=True)


def remove_leftovers(folder: Path, *patterns: str) -> None:
    """Delete what killed writers left of the files (by default, all) whose lock is held."""
    for pattern in patterns or ["*"]:
        for path in folder.glob(f".{pattern}.*.tmp"):
            shutil.rmtree(path, ignore_errors=True)


def decode_text(content: bytes) -> str:
    """Decode text in the likeliest of `ENCODINGS`. A doubtful guess raises `UnicodeError`."""
    import chardet  # late, since Snakemake does not bring it

    # File names and repeated labels would drown the few words that tell encodings apart.
    words = dict.fromkeys(x for x in re.split(rb"[\0-/;]", content) if not x.isascii())
    sample = content if b"\0" in content else b"".join(word + b"\n" for word in words)
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=ENCODINGS, max_bytes=len(sample) + 1
    )
    scores: dict[str, float] = {}
    for guess in guesses:
        text = content.decode(guess["encoding"] or "utf-8", errors="replace")
        weight = WESTERN_WEIGHT if guess["encoding"] == "Windows-1252" else 1
        scores[text] = max(scores.get(text, 0), weight * guess["confidence"])
    best, *rivals = sorted(scores, key=scores.__getitem__, reverse=True)
    needed = max([LEAST_CONFIDENCE, *(LEAST_LEAD * scores[rival] for rival in rivals)])
    if scores[best] < needed and best != content.decode("cp1252", errors="replace"):
        raise UnicodeError("several encodings fit")
    return best


def readable(text: str) -> str:
    """Return text that UTF-8 can hold. A file name's bytes that are no UTF-8 count as Latin-1."""
    return (
        text if text.isascii() else re.sub("[\udc80-\udcff]", lambda x: chr(ord(x[0]) % 256), text)
    )


def check_suffix(argument: str, path: Path, suffix: str) -> None:
    """Refuse a file to write that is named as another kind, since it may be one of the user's."""
    if path.suffix.lower() != suffix:
        raise UserError(f"{argument} needs the name of a {suffix} file to write, not {path}.")


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with atomic(path) as temporary:
        temporary.write_text(readable(text), encoding="utf-8", newline="")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a CSV file, whole or not at all."""
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        print_csv(file, columns, rows)


def print_csv(file: IO[str], columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a header and rows as CSV, with no text that a spreadsheet would run."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_inert(row[column]) for column in columns] for row in rows)


def _inert(value: Any) -> Any:
    """Spreadsheets run text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    return readable(f"'{value}" if value.startswith(tuple("=+-@\t\r")) else value)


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
    """Write a JSON record under its format's name and version."""
    write_text(path, stamp(kind, content) + "\n")


def read_record(path: Path, kind: str) -> dict[str, Any]:
    """Read a JSON record, refusing one of another format or a newer version."""
    return unstamp(kind, path.read_bytes(), path)


def log_file(output: Path) -> Path:
    """The log of the job that makes `output`. The job keeps it locked while it runs."""
    return output.with_suffix(".log")


def try_lock(file: IO[Any], *, shared: bool = False) -> bool:
    """Lock a file until it is closed. False if another process has it locked."""
    try:
        fcntl.flock(file, fcntl.LOCK_NB | (fcntl.LOCK_SH if shared else fcntl.LOCK_EX))
    except BlockingIOError:
        return False
    except OSError:  # a file system without locks
        pass
    return True


def is_locked(path: Path) -> bool:
    """Say whether another process holds a lock on a file."""
    try:
        with path.open("rb") as file:
            return not try_lock(file, shared=True)
    except FileNotFoundError:
        return False


def failure_note(output: Path) -> Path:
    """Where a job that failed to make `output` says why."""
    return output.with_name(f"{output.name}.failed")


class DamagedFile(UserError):
    """A stored file that is cut off, corrupt, or of another format."""

    def __init__(self, path: Path, kind: str) -> None:
        super().__init__(
            f"{path} is damaged, or is no {kind} file of metamargin. "
            "If the workflow made it, run the workflow again, which makes it anew."
        )
