"""Forking a machine's jobs from one server, so that the libraries are imported only once.

Snakemake still starts a process for each job. That process hands its arguments and environment to
the server, passes its signals on to the fork, and ends as the fork does. If it is killed, so is the
fork. Without a server, or if the server declines, it does the job itself.
"""

import atexit
import json
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

#: The variable that holds the path of the server's socket.
ADDRESS = "METAMARGIN_JOB_SERVER"
#: The fork sends it, and the job's process answers with it once it passes signals on.
READY = b"+"
PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
POLL_SECONDS = 1


def start(command: Sequence[str]) -> None:
    """Start a server for this process's jobs. The `command` calls `serve`."""
    # Late, since every job imports this module, and should start at once.
    import subprocess
    import tempfile

    with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
        folder = tempfile.TemporaryDirectory(prefix="metamargin-")  # which only its owner can enter
        atexit.register(folder.cleanup)
        listener.bind(f"{folder.name}/jobs")
        listener.listen(socket.SOMAXCONN)
        arguments = [str(listener.fileno()), str(os.getpid())]
        server = subprocess.Popen([*command, *arguments], pass_fds=[listener.fileno()])
        atexit.register(server.wait)
        atexit.register(server.kill)
        os.environ[ADDRESS] = listener.getsockname()


def hand_over(arguments: Sequence[str]) -> int | None:
    """Have the server do a job, and return its exit status, or None if it was not begun."""
    if not (address := os.environ.pop(ADDRESS, None)):
        return None
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        try:
            connection.connect(address)
            connection.sendall(json.dumps([arguments, dict(os.environ)]).encode() + b"\n")
            if replies.read(1) != READY:
                return None
        except OSError:
            return None

        def pass_on(number: int, _: object) -> None:
            with suppress(OSError):
                connection.sendall(bytes([number]))

        for number in PASSED_ON:
            signal.signal(number, pass_on)
        with suppress(OSError, ValueError):
            connection.sendall(READY)
            # Reading to the end waits until the fork is gone, and with it its locks.
            return int(replies.read())
        return 128 + signal.SIGKILL


def serve(prepare: Callable[[list[str]], bool], work: Callable[[list[str]], int]) -> None:
    """Fork for each job that `prepare` accepts, and `work` on it there, until the starter ends."""
    descriptor, starter = map(int, sys.argv[1:])
    ending: list[tuple[socket.socket, int]] = []
    atexit.register(_end_fork, ending)  # first, so that it runs after the job's own handlers
    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C needs no traceback of it
    with socket.socket(fileno=descriptor) as listener:
        request = _fork_for_a_job(listener, starter, prepare)
    if request is None:
        return
    connection, arguments, environment = request
    signal.signal(signal.SIGINT, on_interrupt)
    os.environ.clear()
    os.environ.update(environment)
    if not _is_awaited(connection):
        os._exit(1)
    threading.Thread(target=_take_signals, args=[connection], daemon=True).start()
    status = 1
    try:
        status = work(arguments)
    finally:
        ending.append((connection, status))


def _fork_for_a_job(
    listener: socket.socket, starter: int, prepare: Callable[[list[str]], bool]
) -> tuple[socket.socket, list[str], dict[str, str]] | None:
    """Return a job's connection, arguments and environment in each fork, and None in the server."""
    listener.settimeout(POLL_SECONDS)
    while os.getppid() == starter:
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        # After any error the connection is closed, so the job is done by its own process.
        with suppress(Exception), listener.accept()[0] as connection:
            with connection.makefile("rb") as lines:
                arguments, environment = json.loads(lines.readline())
            if prepare(arguments) and os.fork() == 0:
                return connection.dup(), arguments, environment
    return None


def _is_awaited(connection: socket.socket) -> bool:
    """Say whether a job's own process is still there, after its wait for the server."""
    with suppress(OSError):
        connection.sendall(READY)
        return connection.recv(1) == READY
    return False


def _take_signals(connection: socket.socket) -> None:
    """Raise the signals that a job's own process passes on, and die when that has died."""
    with suppress(OSError):
        while number := connection.recv(1):
            os.kill(os.getpid(), number[0])
    os.kill(os.getpid(), signal.SIGKILL)


def _end_fork(ending: list[tuple[socket.socket, int]]) -> None:
    """Report a job's status, and leave without the slow unloading of the libraries."""
    if ending:
        connection, status = ending[0]
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        connection.sendall(str(status).encode())
        os._exit(status)
