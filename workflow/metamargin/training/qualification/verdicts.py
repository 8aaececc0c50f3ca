"""A card's verdict on each case, which is reached once and kept."""

import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import torch

from metamargin.runtime import cuda, devices
from metamargin.runtime.machine import cache_folder
from metamargin.runtime.project import PACKAGE
from metamargin.storage.files import SCRATCH, write_text
from metamargin.storage.integrity import sha256_of
from metamargin.storage.locks import locked
from metamargin.storage.naming import digest
from metamargin.training.choices import PLAIN, Choice
from metamargin.training.qualification import trials
from metamargin.training.qualification.cases import Case, choices_for
from metamargin.training.qualification.trials import Outcome
from metamargin.training.samplers import BatchSampler

log = logging.getLogger(__name__)


class Verdict(NamedTuple):
    """The outcomes of one case's trials."""

    #: The case's.
    title: str
    outcomes: list[Outcome]


def qualified(sampler: BatchSampler, precision: str) -> Choice:
    """Return the choice for a sampler's run on its device, and log why. It may take minutes."""
    device = sampler.device
    if not (choices := choices_for(sampler.run, device)):
        return PLAIN
    case = Case.of(sampler, precision)
    path = folder_of(device) / f"{digest(case=asdict(case), choices=choices)}.json"
    with locked(path.with_suffix(".lock"), "trying the fast choices"):
        if not (verdict := _read(path)):
            log.info("trying the fast choices for %s", case.title)
            verdict = Verdict(case.title, trials.run(case, choices, device))
            if all(outcome.lasting for outcome in verdict.outcomes):
                with suppress(OSError):  # a full disk only costs time
                    write_text(path, json.dumps(verdict))
    for sentence, is_fault in trials.explain(verdict.outcomes):
        log.log(logging.WARNING if is_fault else logging.INFO, sentence)
    return trials.best(verdict.outcomes)


def kept(device: torch.device) -> Iterator[tuple[Path, Verdict]]:
    """Yield each verdict that holds for a device today, and its file."""
    for path in sorted(folder_of(device).glob("*.json")):
        if verdict := _read(path):
            yield path, verdict


def folder_of(device: torch.device) -> Path:
    """Return the folder of the verdicts for this model of card, these libraries and this code.

    It is in the user's cache or, if the home is read-only or full, in the working folder.
    """
    hardware, triton = devices.describe(device), find_spec("triton")
    name = digest(
        device=hardware["device"],
        driver=cuda.driver(),
        versions=hardware["versions"],
        cuda=torch.version.cuda,
        # This file holds its version. Only a trial imports Triton, which may be broken.
        triton=triton and triton.origin and sha256_of(Path(triton.origin)),
        compiler=shutil.which(os.environ.get("CC") or "cc"),  # Triton needs one
        forced=os.environ.get("METAMARGIN_KERNELS") or None,
        code=[sha256_of(path) for path in sorted(PACKAGE.rglob("*.py"))],
    )
    try:
        return _writable(cache_folder() / "verdicts" / name)
    except (OSError, RuntimeError):
        return _writable(SCRATCH / "verdicts" / name)


def _writable(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=folder).close()
    return folder


def _read(path: Path) -> Verdict | None:
    with suppress(OSError, ValueError, TypeError, LookupError):
        title, outcomes = json.loads(path.read_bytes())
        return Verdict(title, [*map(Outcome.from_json, outcomes)])
    return None
