"""The checks that run before a study starts. They import no torch."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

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


def before_start(planner: Planner, pythons: Iterable[str]) -> list[Finding]:
    """Refuse the planned studies if they cannot work, and return any warnings.

    `pythons` are the interpreters of the jobs that run on this machine.
    """
    findings, needs_gpu = [], False
    for study in (plan.study for plan in planner.planned.values()):
        if left := [job for job in study.scorings if not Path(job.path).exists()]:
            findings.append(disk(planner, study))
            needs_gpu |= machine.expects_gpu(left[0].training.device)
    findings += [gpu(python) for python in pythons if needs_gpu]
    if problems := [found.text for found in findings if found.level == "problem"]:
        raise UserError("\n".join([*problems, "No job was started."]))
    return [found for found in findings if found.level == "warning"]


def gpu(python: str) -> Finding:
    """Ask an interpreter whether its torch can use a GPU here."""
    command = [python, "-P", "-m", "metamargin.runtime.cuda"]
    environment = os.environ | {"PYTHONPATH": str(PACKAGE.parent)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if not done.returncode:
        return Finding("GPU", "ok", "torch can use it.")
    cause = done.stderr.strip().rpartition("\n")[2] or f"torch ended with status {done.returncode}."
    return Finding("GPU", "problem", f"The GPU cannot be used: {cause}\n{machine.CPU_INSTEAD}")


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
