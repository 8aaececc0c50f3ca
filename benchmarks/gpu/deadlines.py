"""Running parts one after another, each in a process of its own that is killed at its deadline."""

import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

#: A figure's kind, and what it is of.
Key = tuple[Any, ...]
Figures = Iterator[tuple[Key, Any]]


class Part(NamedTuple):
    """Some work that yields figures as it finds them."""

    name: str
    #: The most that it may take.
    seconds: float
    work: Callable[[], Figures]


def run(parts: Sequence[Part], end: float) -> Figures:
    """Yield the parts' figures until `end`, by the monotonic clock. The last may get no time."""
    for number, part in enumerate(parts, 1):
        if time.monotonic() >= end:
            yield ("cut off", part.name), "No time was left for it."
            continue
        print(f"{part.name} ({number} of {len(parts)})", file=sys.stderr, flush=True)
        yield from _run(part, min(end, time.monotonic() + part.seconds))


def _run(part: Part, deadline: float) -> Figures:
    # Forking spares each part the import of torch. This process must therefore never start CUDA.
    context = multiprocessing.get_context("fork")
    pipe, far_end = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(part, far_end))
    process.start()
    os.setpgid(process.pid, process.pid)
    far_end.close()
    try:
        while (left := deadline - time.monotonic()) > 0 and pipe.poll(left):
            if (figure := pipe.recv()) is None:
                return
            yield figure
        yield ("cut off", part.name), "It ran out of time."
    except EOFError:
        yield ("failure", part.name), "Its process died."
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join(1)


def _serve(part: Part, pipe: Connection) -> None:
    os.setpgid(0, 0)  # as its parent does, since either may run first
    try:
        for figure in part.work():
            pipe.send(figure)
    except Exception as error:
        traceback.print_exc()
        pipe.send((("failure", part.name), f"{type(error).__name__}: {error}".splitlines()[0]))
    pipe.send(None)
