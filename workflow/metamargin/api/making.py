"""Planning a study of one run, and doing its jobs in this process."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from metamargin.datasets import BENCHMARKS
from metamargin.errors import InvalidConfig, UserError, suggest
from metamargin.inference.images import FileName
from metamargin.jobs import dispatch
from metamargin.planning import config, damage
from metamargin.planning.datasets import ImageSet
from metamargin.planning.plans import Plan
from metamargin.runtime import machine

#: The name of the study that is planned for a call. No file is named after it.
STUDY = "this call"
ConfigFiles = FileName | Iterable[FileName] | None


def config_files(given: ConfigFiles) -> list[Path]:
    """Return none, one or several config files as a list."""
    return [Path(given)] if isinstance(given, str | os.PathLike) else [*map(Path, given or ())]


def is_dataset(data: FileName, files: Sequence[Path]) -> bool:
    """Return whether `data` names a dataset. If not, it is the path of images, or is refused."""
    if not isinstance(data, str | os.PathLike) or data == "":
        raise UserError(f"data: give a dataset's name or the path of images, not {data!r:.40}.")
    blocks = [config.read_file(path).get("datasets") for path in files]
    names = [
        *BENCHMARKS,
        *(str(name) for block in blocks if isinstance(block, dict) for name in block),
    ]
    if data not in names and not Path(data).expanduser().exists():
        raise UserError(
            f"data: '{data}' is no dataset, folder or file. {suggest(data, names)} "
            "A dataset of your own needs the config file that defines it."
        )
    return data in names


@contextmanager
def as_arguments() -> Iterator[None]:
    """Have errors name the call's arguments, and not the keys of a study that nobody wrote."""
    try:
        yield
    except UserError as error:
        text = str(error)
        if isinstance(error, InvalidConfig) and not error.files:  # so there is none to correct
            text = "\n".join(error.problems)
        raise UserError(re.sub(rf"studies\.{STUDY}(\.|: )", "", text)) from None


def make(path: str, plan: Plan) -> None:
    """Make a plan's store, split, episodes or pretrained weights, and what they rest on."""
    job = plan.jobs[path]
    is_done = damage.is_done(job)
    if not (is_done and isinstance(job, ImageSet)):  # whose download may have been deleted
        for needed in getattr(job, "inputs", ()):
            make(needed, plan)
    if not is_done:
        dispatch.make(Path(path), plan, dispatch.Resources("cpu", min(8, machine.cores()), 0))
