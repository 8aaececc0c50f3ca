"""The workflows that are alive in this folder, so that a dead one's lock can be cleared.

Each keeps a file that names its process. On the same host that process can be looked up. For other
hosts, the file is touched twice a minute.
"""

import atexit
import json
import os
import socket
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from metamargin.errors import UserError
from metamargin.storage.files import SCRATCH, write_text

FOLDER = SCRATCH / "workflows"
SNAKEMAKE_LOCKS = SCRATCH.parent / "locks"
#: NFS may hide a touch for a minute.
TOUCH_SECONDS, SILENT_SECONDS = 30, 180


class Workflow(NamedTuple):
    """A Snakemake process that runs jobs here, and the studies that it has planned."""

    host: str
    pid: int
    started: float
    studies: list[str]

    @property
    def file(self) -> Path:
        """Where it says that it is alive."""
        return FOLDER / f"{self.host}-{self.pid}.json"

    def is_alive(self) -> bool:
        """Say whether its process still runs, as far as this host can tell."""
        with suppress(psutil.NoSuchProcess, FileNotFoundError):
            if self.host != socket.gethostname():
                return time.time() - self.file.stat().st_mtime < SILENT_SECONDS
            process = psutil.Process(self.pid)
            return _age_at_start(process) == self.started and process.status() != "zombie"
        return False


def recorded() -> list[Workflow]:
    """Return the other workflows that have started here, and have not ended in good order."""
    found = []
    for path in FOLDER.glob("*.json"):
        with suppress(OSError, ValueError, TypeError):
            found.append(Workflow(**json.loads(path.read_bytes())))
    own = (socket.gethostname(), os.getpid())
    return [workflow for workflow in found if (workflow.host, workflow.pid) != own]


class Presence:
    """This process as a workflow. Creating it clears the lock of those that were killed."""

    def __init__(self) -> None:
        self.own = Workflow(socket.gethostname(), os.getpid(), _age_at_start(psutil.Process()), [])
        self.announce([])
        atexit.register(self.own.file.absolute().unlink, missing_ok=True)
        threading.Thread(
            target=_keep_touching, args=[self.own.file.absolute()], daemon=True
        ).start()
        others = recorded()
        self.alive = [other for other in others if other.is_alive()]
        if others and not self.alive:
            for path in [*SNAKEMAKE_LOCKS.glob("*.lock"), *(other.file for other in others)]:
                path.unlink(missing_ok=True)
        locks = SNAKEMAKE_LOCKS.glob("*.output.lock") if self.alive else []
        self.busy = {line for lock in locks for line in lock.read_text().splitlines()}

    def announce(self, studies: Iterable[str]) -> None:
        """Record the studies that this workflow runs."""
        write_text(self.own.file, json.dumps(self.own._replace(studies=[*studies])._asdict()))

    def refuse_if_busy(self, paths: Iterable[str]) -> None:
        """Stop if another workflow is to make one of these files."""
        if not (held := self.busy.intersection(paths)):
            return
        others = ", ".join(f"process {other.pid} on {other.host}" for other in self.alive)
        text = (
            f"Another Snakemake is running in this folder ({others}), and holds {min(held)}. "
            "Wait for it to end, or stop it, and then run this command again."
        )
        if any(other.host != self.own.host for other in self.alive):
            text += f" If it has died, its lock lapses in {SILENT_SECONDS // 60} minutes."
        raise UserError(text)


def _age_at_start(process: psutil.Process) -> float:
    """Tell a process from a later one of the same number, even if the clock is set meanwhile."""
    return round(process.create_time() - psutil.boot_time(), 1)


def _keep_touching(path: Path) -> None:
    while True:
        time.sleep(TOUCH_SECONDS)
        with suppress(OSError):
            os.utime(path)
