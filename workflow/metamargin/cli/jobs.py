"""`metamargin job`: what the workflow's rules call. It is no public interface."""

import atexit
import gc
import logging
import sys
from argparse import ArgumentParser, Namespace, _SubParsersAction
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from metamargin.errors import Interrupted, UserError
from metamargin.run import RUNS, title_of
from metamargin.runtime import failures
from metamargin.storage.files import failure_note, try_lock

if TYPE_CHECKING:
    from metamargin.planning.plans import Plan

log = logging.getLogger("metamargin")

INTERRUPTED = 143


def add_commands(commands: "_SubParsersAction[ArgumentParser]") -> None:
    """Add `job` to the parser, without listing it in the help."""
    parser = commands.add_parser("job")
    parser.add_argument("output", type=Path)
    parser.add_argument("--plan", type=Path, required=True)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--gpu-mb", type=int, default=0)
    parser.set_defaults(command=_run)


def collect_garbage_seldom() -> None:
    """Keep full collections from going over every library's objects, at import and at exit."""
    gc.set_threshold(5000, 10, 100)
    atexit.register(gc.freeze)


@cache
def read_plan(path: Path) -> "Plan":
    """Read a recorded plan. The server does so once for all the jobs that it forks."""
    from metamargin.planning.plans import Plan

    return Plan.read(path)


def _run(options: Namespace) -> int:
    """Do a job. If it fails, leave the reason beside its output, for the tables to find."""
    collect_garbage_seldom()

    from metamargin.jobs.dispatch import Resources, make

    failure_note(options.output).unlink(missing_ok=True)
    try:
        _log_to(options.log, _label(options.output.parent) or options.output.name)
        resources = Resources(options.device, options.threads, options.gpu_mb)
        make(options.output, read_plan(options.plan.absolute()), resources)
    except Interrupted as interruption:
        log.warning("%s", interruption)
        return INTERRUPTED
    except Exception as error:
        expected = isinstance(error, UserError | OSError)
        cause = failures.describe(error) if expected else f"{type(error).__name__}: {error}"
        log.error("%s", cause, exc_info=not expected)
        if failures.is_disk_full(options.output.parent):  # a library may not have said so
            cause = failures.FULL_DISK
        failures.record(options.output, cause, options.log)
        return 1
    return 0


def _label(folder: Path) -> str:
    return title_of(folder) if folder.is_relative_to(RUNS) else folder.name.rpartition("-")[0]


def _log_to(path: Path, label: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    screen = logging.StreamHandler(sys.stderr)
    file = logging.FileHandler(path, "a", "utf-8", errors="backslashreplace")
    screen.setFormatter(logging.Formatter("[%(label)s] %(message)s", defaults={"label": label}))
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    assert file.stream
    try_lock(file.stream)
    log.handlers = [screen, file]
    log.setLevel(logging.INFO)
    logging.raiseExceptions = False  # or a full disk would print a traceback for each line
