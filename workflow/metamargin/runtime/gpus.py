"""Sharing a machine's GPUs among the jobs that run on it.

One run leaves most of a GPU idle, so each GPU has several slots: files that a job keeps locked
while it lives. The system frees them however the job ends.
"""

import logging
import math
import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from metamargin.errors import UserError

log = logging.getLogger(__name__)

RUNS_PER_GPU = 4
POLL_SECONDS = 1.0


def claim(memory: Mapping[str, int], needed: int) -> tuple[str, list[BaseFileLock]]:
    """Wait for room on the least busy GPU. `memory` has each one's bytes, by a unique name.

    A job takes the share of the slots that it needs of the memory, for as long as it keeps the
    locks.
    """
    slots = _slots_per_gpu()
    folder = Path(tempfile.gettempdir(), f"metamargin-gpus-{Path.home().name}")
    folder.mkdir(exist_ok=True)
    # Whoever waits keeps the queue locked, so small jobs cannot starve a large one.
    with FileLock(folder / f"queue-{min(memory)}"):
        waiting = False
        while True:
            free = {gpu: _lock_free_slots(folder, gpu, slots) for gpu in memory}
            wanted = {gpu: min(slots, math.ceil(slots * needed / memory[gpu])) for gpu in memory}
            roomy = [gpu for gpu in memory if len(free[gpu]) >= wanted[gpu]]
            chosen = max(roomy, key=lambda gpu: len(free[gpu]), default=None)
            kept = [free[chosen].pop() for _ in range(wanted[chosen])] if chosen else []
            for lock in (lock for locks in free.values() for lock in locks):
                lock.release()
            if chosen:
                return chosen, kept
            if not waiting:
                log.info("waiting for room on a GPU")
            waiting = True
            time.sleep(POLL_SECONDS)


def _slots_per_gpu() -> int:
    text = os.environ.get("METAMARGIN_RUNS_PER_GPU", str(RUNS_PER_GPU))
    if not text.isdecimal() or int(text) < 1:
        raise UserError(f"METAMARGIN_RUNS_PER_GPU must be a whole number from 1, not '{text}'.")
    return int(text)


def _lock_free_slots(folder: Path, gpu: str, slots: int) -> list[BaseFileLock]:
    locks: list[BaseFileLock] = []
    for slot in range(slots):
        lock = FileLock(folder / f"{gpu}-{slot}", thread_local=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            continue
        locks.append(lock)
    return locks
