"""Sharing a machine's GPUs among the jobs that run on it.

One run leaves most of a GPU idle, so each GPU has several slots: files that a job keeps locked
while it lives. The system frees them however the job ends.

The rules import this module, and Snakemake does not bring filelock, so that is imported late.
"""

import logging
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from metamargin.errors import UserError
from metamargin.wording import size

if TYPE_CHECKING:
    from filelock import BaseFileLock

log = logging.getLogger(__name__)

RUNS_PER_GPU = 4
POLL_SECONDS = 2.0
#: A card with this share of its memory free is never too full. A desktop may hold the rest.
IDLE_SHARE = 0.75


def claim(memory: Mapping[str, int], needed: int) -> tuple[str, list["BaseFileLock"]]:
    """Wait for room on a GPU, and return the least busy one's UUID with the slots taken on it.

    `memory` has each card's bytes, by UUID. A job takes the share of the slots that it needs of
    the memory, for as long as it keeps the locks. If no card is large enough it tries the largest,
    since `needed` is an estimate, and images that do not fit are streamed.
    """
    from metamargin.storage.locks import locked

    slots, largest = runs_per_gpu(), max(memory.values())
    folder = Path(tempfile.gettempdir(), f"metamargin-gpus-{Path.home().name}")
    folder.mkdir(exist_ok=True)
    if needed > largest:
        log.warning("this job may need %s, and the largest GPU has %s", size(needed), size(largest))
    shares = {gpu: needed / total for gpu, total in memory.items() if total >= min(needed, largest)}
    wanted = {gpu: min(slots, math.ceil(slots * share)) for gpu, share in shares.items()}
    # Whoever waits keeps the queue locked, so small jobs cannot starve a large one.
    with locked(folder / f"queue-{min(memory)}", "ahead in the queue for a GPU"):
        waiting = False
        while True:
            unused = free_memory(memory)
            free = {gpu: _lock_free_slots(folder, gpu, slots) for gpu in shares}
            roomy = [
                gpu
                for gpu, share in shares.items()
                if len(free[gpu]) >= wanted[gpu]
                and unused[gpu] >= min(share, IDLE_SHARE) * memory[gpu]
            ]
            chosen = max(roomy, key=lambda gpu: (len(free[gpu]), unused[gpu]), default=None)
            kept = [free[chosen].pop() for _ in range(wanted[chosen])] if chosen else []
            for lock in (lock for locks in free.values() for lock in locks):
                lock.release()
            if chosen:
                return chosen, kept
            if not waiting:
                log.info("waiting for a GPU with a free slot and %s of free memory", size(needed))
            waiting = True
            time.sleep(POLL_SECONDS)


def free_memory(memory: Mapping[str, int]) -> dict[str, int]:
    """Return each card's free bytes, or all of its `memory` if the driver does not say, as in MIG.

    It asks nvidia-smi, because asking CUDA would put a context on every card.
    """
    query = ["nvidia-smi", "--query-gpu=uuid,memory.free", "--format=csv,noheader,nounits"]
    try:
        lines = subprocess.run(query, capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        lines = ""
    rows = (line.removeprefix("GPU-").partition(", ") for line in lines.splitlines())
    free = {uuid: int(mebibytes) * 2**20 for uuid, _, mebibytes in rows if mebibytes.isdecimal()}
    return {gpu: free.get(gpu, total) for gpu, total in memory.items()}


def runs_per_gpu() -> int:
    """Return the number of slots on each GPU."""
    text = os.environ.get("METAMARGIN_RUNS_PER_GPU", str(RUNS_PER_GPU))
    if not text.isdecimal() or int(text) < 1:
        raise UserError(f"METAMARGIN_RUNS_PER_GPU must be a whole number from 1, not '{text}'.")
    return int(text)


def _lock_free_slots(folder: Path, gpu: str, slots: int) -> list["BaseFileLock"]:
    from filelock import FileLock, Timeout

    locks: list[BaseFileLock] = []
    for slot in range(slots):
        lock = FileLock(folder / f"{gpu}-{slot}", thread_local=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            continue
        locks.append(lock)
    return locks
