import errno
import fcntl
import logging
import multiprocessing
import os
import signal
import socket
import threading
import time

import pytest

from metamargin.errors import UserError
from metamargin.storage import locks

PROCESSES = multiprocessing.get_context("spawn")
LEASE_SECONDS = 1.0


def refuse_flock(patch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    if code:
        patch.setattr(fcntl, "flock", flock)
    patch.setattr(locks, "LEASE_SECONDS", LEASE_SECONDS)


def hold(path, code, held):
    patch = pytest.MonkeyPatch()
    refuse_flock(patch, code)
    patch.setattr(socket, "gethostname", lambda: "another-node")
    with locks.locked(path, "testing"):
        held.set()
        time.sleep(120)


@pytest.fixture
def contest(tmp_path, monkeypatch, caplog):
    """Start a holder on another node, and a thread here that ends once it has had the lock."""
    holders, path = [], tmp_path / ".lock"
    caplog.set_level(logging.INFO)

    def take():
        with locks.locked(path, "testing"):
            (tmp_path / "taken").touch()
            holders[0].join(30 * (tmp_path / "keep").exists())

    def start(code):
        held = PROCESSES.Event()
        holders.append(PROCESSES.Process(target=hold, args=(path, code, held), daemon=True))
        holders[0].start()
        assert held.wait(60)
        refuse_flock(monkeypatch, code)
        waiter = threading.Thread(target=take, daemon=True)
        waiter.start()
        return holders[0], waiter

    yield start
    holders[0].kill()


@pytest.mark.parametrize("code", [0, errno.ENOSYS, errno.ENOLCK], ids=["flock", "lustre", "nfs"])
@pytest.mark.slow
def test_only_a_dead_holders_lock_is_taken_over(code, contest, tmp_path, caplog):
    holder, waiter = contest(code)
    waiter.join(1.6 * LEASE_SECONDS if code else 0.5)
    assert not (tmp_path / "taken").exists()
    assert f"waiting for the lock {tmp_path / '.lock'}" in caplog.text
    assert not code or "another-node" in (tmp_path / ".lock.lease").read_text()
    holder.kill()
    waiter.join(30)
    assert (tmp_path / "taken").exists() and not (tmp_path / ".lock.lease").exists()


def test_a_holder_that_was_suspended_past_its_lease_stops(contest, tmp_path):
    (tmp_path / "keep").touch()
    holder, waiter = contest(errno.ENOSYS)
    os.kill(holder.pid, signal.SIGSTOP)
    while waiter.is_alive() and not (tmp_path / "taken").exists():
        time.sleep(0.01)
    os.kill(holder.pid, signal.SIGCONT)
    waiter.join(30)
    assert holder.exitcode == 1


def test_a_lock_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    path = tmp_path / "file" / ".lock"
    with pytest.raises(UserError, match=f"Cannot take the lock {path}"), locks.locked(path, "x"):
        pass
