"""Why a job failed: a note beside its output, which must get through even on a full disk."""

import errno
from contextlib import suppress
from pathlib import Path

from metamargin.runtime import machine
from metamargin.storage.files import failure_note, write_text

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
FULL_DISK = "The disk is full, or your quota on it is used up. Free some space."
KILLED = (
    "A job ended without saying why. The system or a scheduler may have refused or stopped it, "
    "as when memory or time runs out."
)

#: The notes that this process could not write.
_unwritten: dict[Path, str] = {}


def record(output: Path, cause: str, log: Path) -> None:
    """Note why the job for `output` failed. An empty note, which takes no space, says FULL_DISK."""
    text = f"{cause}\n    (see {log})"
    try:
        write_text(failure_note(output), f"{text}\n")
    except OSError as error:
        _unwritten[output] = text
        if error.errno in NO_ROOM:
            with suppress(OSError):
                failure_note(output).touch()


def record_if_silent(output: Path, log: Path) -> None:
    """Note the failure of a job that was killed, or could not write its own note."""
    try:
        failure_note(output).touch(exist_ok=False)  # NFS may hide a new note from a mere look
    except FileExistsError:
        return
    except OSError:
        pass
    record(output, FULL_DISK if is_disk_full(output.parent) else KILLED, log)


def reason(output: Path, since: float = 0) -> str | None:
    """Return why the job for `output` failed, if it has since a time. The last line says where."""
    if output in _unwritten:
        return _unwritten[output]
    with suppress(FileNotFoundError):
        note = failure_note(output)
        if note.stat().st_mtime >= since - 1:  # some file systems keep whole seconds
            return note.read_text("utf-8").strip() or f"{FULL_DISK}\n    (in {output.parent})"
    return None


def describe(error: Exception) -> str:
    """Return an error as a cause of failure."""
    return FULL_DISK if isinstance(error, OSError) and error.errno in NO_ROOM else str(error)


def is_disk_full(folder: Path) -> bool:
    """Say whether a folder has next to no room. A job's end frees a few small files."""
    error = machine.write_error(folder, files=32)
    return error is not None and error.errno in NO_ROOM
