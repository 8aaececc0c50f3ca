"""The checks that run before a study starts. They import no torch."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from metamargin.backbones import model_types
from metamargin.catalogue import HF
from metamargin.doctor import Finding
from metamargin.errors import UserError
from metamargin.planning import cost
from metamargin.planning.planner import Planner
from metamargin.planning.study import Study
from metamargin.runtime import machine
from metamargin.runtime.project import PACKAGE
from metamargin.wording import size

#: With less than this to spare, not even a small study's files are sure to fit.
LEAST_BYTES = 100e6


def before_start(planner: Planner, pythons: Sequence[str], is_local: bool = True) -> list[Finding]:
    """Refuse the planned studies if they cannot work, and return any warnings.

    `pythons` are the jobs' interpreters. With `is_local`, they compute on this machine.
    """
    findings, needs_gpu = [], False
    for study in (plan.study for plan in planner.planned.values()):
        if left := [job for job in study.scorings if not Path(job.path).exists()]:
            findings.append(disk(planner, study))
            findings += [found for python in pythons for found in text_halves(study, python)]
            needs_gpu |= is_local and machine.expects_gpu(left[0].training.device)
    findings += [gpu(python) for python in pythons if needs_gpu]
    if problems := [found.text for found in findings if found.level == "problem"]:
        raise UserError("\n".join([*problems, "No job was started."]))
    return [found for found in findings if found.level == "warning"]


def gpu(python: str) -> Finding:
    """Ask an interpreter whether its torch can use a GPU here."""
    done = _ask(python, "metamargin.runtime.cuda")
    if not done.returncode:
        return Finding("GPU", "ok", "torch can use it.")
    cause = done.stderr.strip().rpartition("\n")[2] or f"torch ended with status {done.returncode}."
    return Finding("GPU", "problem", f"The GPU cannot be used: {cause}\n{machine.CPU_INSTEAD}")


def text_halves(study: Study, python: str) -> Iterator[Finding]:
    """Find the backbones that are to read class names and cannot, before they are downloaded.

    If a model's config cannot be had, the job that fetches it says why.
    """
    texts = (job for evaluation in study.evaluations for job in evaluation.texts)
    for name in sorted({job.backbone.name for job in texts if not Path(job.path).exists()}):
        kind = _ask(python, model_types.__name__, name.removeprefix(HF)).stdout.strip()
        if kind and kind not in model_types.IMAGE_TEXT_MODELS:
            text = f"studies.{study.name}.backbones: {model_types.no_text_half(name)}"
            yield Finding("Backbone", "problem", text)


def disk(planner: Planner, study: Study) -> Finding:
    """Compare the free space with what a study must download, and with all that it will write."""
    free, download = shutil.disk_usage(".").free, 1e9 * planner.gigabytes_to_download(study)
    left = (job for job in study.trainings.values() if not Path(job.path).exists())
    needed = download + LEAST_BYTES + sum(cost.Estimate(job).disk_bytes() for job in left)
    text = (
        f"{size(free)} is free, and '{study.name}' needs about {size(needed)} besides its stores."
    )
    if free >= needed:
        return Finding("Disk", "ok", text)
    text += " Free some space, or choose another place with --directory."
    return Finding("Disk", "problem" if free < download + LEAST_BYTES else "warning", text)


def _ask(python: str, module: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Run one of our modules in the jobs' interpreter, which has their libraries."""
    command = [python, "-P", "-m", module, *arguments]
    environment = os.environ | {"PYTHONPATH": str(PACKAGE.parent)}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
