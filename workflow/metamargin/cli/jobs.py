"""`metamargin job STAGE`: what the workflow's rules call. It is no public interface."""

import json
import logging
import sys
from argparse import ArgumentParser, Namespace, _SubParsersAction
from contextlib import suppress
from pathlib import Path

from metamargin.cli.stages import STAGES
from metamargin.errors import Interrupted, UserError
from metamargin.run import RUNS, title_of
from metamargin.storage.files import failure_note, try_lock, write_text

log = logging.getLogger("metamargin")

INTERRUPTED = 143


def add_commands(commands: "_SubParsersAction[ArgumentParser]") -> None:
    parser = commands.add_parser("job")
    parser.add_argument("stage", choices=STAGES)
    parser.add_argument("--spec", type=json.loads, default={}, help="the stage's settings, as JSON")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--gpu-mb", type=int, default=0)
    parser.set_defaults(command=_run)


def _run(options: Namespace) -> int:
    """Run a stage. If it fails, leave the reason beside its output, for the tables to find."""
    _log_to(options.log, _label(options.output.parent) or options.stage)
    note = failure_note(options.output)
    note.unlink(missing_ok=True)
    try:
        STAGES[options.stage](options)
    except Interrupted as interruption:
        log.warning("%s", interruption)
        return INTERRUPTED
    except Exception as error:
        expected = isinstance(error, UserError | OSError)
        reason = str(error) if expected else f"{type(error).__name__}: {error}"
        log.error("%s", reason, exc_info=not expected)
        with suppress(OSError):  # the disk may be full
            write_text(note, f"{reason}\n    (see {options.log})\n")
        return 1
    return 0


def _label(folder: Path) -> str:
    return title_of(folder) if folder.is_relative_to(RUNS) else folder.name.rpartition("-")[0]


def _log_to(path: Path, label: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    screen, file = logging.StreamHandler(sys.stderr), logging.FileHandler(path, encoding="utf-8")
    screen.setFormatter(logging.Formatter("[%(label)s] %(message)s", defaults={"label": label}))
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    assert file.stream
    try_lock(file.stream)
    log.handlers = [screen, file]
    log.setLevel(logging.INFO)
