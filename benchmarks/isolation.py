"""Running a generator in a process of its own, and watching its memory. Linux only."""

import multiprocessing
import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

SAMPLE_SECONDS = 0.01


class Isolated:
    """Between calls of `advance` the process and its DataLoader workers are frozen.

    Otherwise the workers would fill their queue for free, and in a rival's time.
    """

    def __init__(
        self, generator: Callable[[], Iterator[Any]], environment: Mapping[str, str] | None = None
    ) -> None:
        # A frozen process cannot notice that its parent has gone, so leave by way of __exit__.
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda received, _: sys.exit(128 + received))
        # Forking from a process that has only imported torch saves seconds on every start.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["torch", "torchvision"])
        self.pipe, far_end = context.Pipe()
        arguments = (far_end, pickle.dumps(generator), environment or {})
        self.process = context.Process(target=_serve, args=arguments)
        self.process.start()
        far_end.close()
        self.pipe.recv()

    def advance(self) -> tuple[Any, int]:
        """The generator's next value, and the most anonymous memory held on the way, in bytes."""
        pid, peak = self.process.pid, 0
        os.killpg(pid, signal.SIGCONT)
        self.pipe.send(None)
        while not self.pipe.poll(SAMPLE_SECONDS):
            peak = max(peak, _bytes(pid, "status", "RssAnon"))
        try:
            value = self.pipe.recv()
        except EOFError:
            raise RuntimeError("A measured process failed, or ran out of memory.") from None
        os.killpg(pid, signal.SIGSTOP)
        return value, max(peak, _bytes(pid, "status", "RssAnon")) + _workers_bytes(pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.join()
        self.pipe.close()


def _serve(pipe: Connection, generator: bytes, environment: Mapping[str, str]) -> None:
    os.setpgid(0, 0)
    multiprocessing.set_start_method("fork", force=True)  # so that workers share our pages
    os.environ.update(environment)  # before unpickling imports anything that reads it
    values = pickle.loads(generator)()
    pipe.send(None)
    while True:
        pipe.recv()
        pipe.send(next(values))


def _workers_bytes(pid: int) -> int:
    """What the workers have to themselves. Reading it is too slow to do while the clock runs."""
    total = 0
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (other := int(entry.name)) != pid and os.getpgid(other) == pid:
                total += _bytes(other, "smaps_rollup", "Private_Dirty")
    return total


def _bytes(pid: int, file: str, key: str) -> int:
    with suppress(FileNotFoundError, ProcessLookupError):
        for line in Path(f"/proc/{pid}/{file}").read_text().splitlines():
            if line.startswith(f"{key}:"):
                return 1024 * int(line.split()[1])
    return 0
