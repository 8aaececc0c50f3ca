"""One job at a time on a shared file or folder, on any file system."""

import errno
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from metamargin.errors import UserError

log = logging.getLogger(__name__)

#: What `flock` gives on a Lustre mount without it, and on NFS without lockd.
NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)
#: A lease that was not renewed for this long is taken over. NFS may hide a renewal for a minute.
LEASE_SECONDS = 180.0
POLL_SECONDS = 0.2


@contextmanager
def locked(path: Path, work: str) -> Iterator[None]:
    """Hold the lock `path`, after waiting for any other job that is doing `work`.

    `work` ends the sentence "another job that is …". The system frees a `flock` when its holder
    dies. Without one, the holder keeps renewing a lease beside `path`, which others take over once
    it has lapsed, or at once if its holder has died on their own node.
    """
    try:
        lock = _acquire(path, work)
    except OSError as error:
        raise UserError(
            f"Cannot take the lock {path}: {error.strerror}. Its folder must be writable, and "
            "have free space."
        ) from error
    try:
        yield
    finally:
        lock.release()


def _acquire(path: Path, work: str) -> BaseFileLock:
    try:
        return _wait_for(FileLock(path, fallback_to_soft=False), work)
    except OSError as error:
        if error.errno not in NO_FLOCK:
            raise
    lease = path.with_name(f"{path.name}.lease")
    return _wait_for(
        SoftFileLease(lease, lease_duration=LEASE_SECONDS, on_compromise=lambda _: _stop(lease)),
        work,
    )


def _wait_for(lock: BaseFileLock, work: str) -> BaseFileLock:
    try:
        lock.acquire(timeout=POLL_SECONDS)
    except Timeout:
        log.info("waiting for the lock %s, held by another job that is %s", lock.lock_file, work)
        lock.acquire(poll_interval=POLL_SECONDS)
    return lock


def _stop(lease: Path) -> None:
    """End a holder that was suspended until its lease lapsed, since another job has its work."""
    log.error("stopping, as this job has lost the lock %s", lease)
    os._exit(1)
