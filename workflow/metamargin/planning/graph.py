"""The edges of Snakemake's graph that depend on what is on disk.

A file's name holds a hash of all that it depends on, so its age means nothing, and Snakemake is
told to ignore it. A job that must be repeated all the same gets a freshly written input.
"""

import time
from pathlib import Path

from metamargin.planning.jobs import Evaluation, Training
from metamargin.planning.measurements import Measurement
from metamargin.planning.plans import SCRATCH, Job, Plan
from metamargin.storage.files import write_text
from metamargin.storage.naming import digest


def lacks_models(training: Training) -> bool:
    """Say whether any of a training job's model files is missing."""
    return not all(Path(model).exists() for model in training.models)


def is_stale(job: Job) -> bool:
    """Say whether a job's output is there, but not all that it vouches for."""
    return isinstance(job, Training) and Path(job.path).exists() and lacks_models(job)


def repairs(plan: Plan) -> list[str]:
    """Return the outputs to make again, even if every report is there."""
    return [each.path for each in plan.study.trainings.values() if lacks_models(each)]


def training_before(job: Evaluation | Measurement) -> Training:
    """Return the training job that a scoring job depends on.

    A run that gains a budget gets a new receipt, whose making would repeat the finished jobs too.
    So until it is there, those depend on the training to their own budget.
    """
    if Path(job.path).exists() and not Path(job.training.path).exists():
        own = job.training.only(job.budget if isinstance(job, Evaluation) else max(job.budgets))
        return job.training if lacks_models(own) else own
    return job.training


def checks_before(training: Training, plan: Plan) -> list[str]:
    """Return the test episodes that a run waits for: drawing them shows that the images suffice."""
    waits = lacks_models(training)
    return [each.path for each in plan.test_episodes if waits and each.dataset == training.dataset]


def fresh_input(output: str) -> str:
    """Return a file that is newer than `output`, and unlike any that Snakemake has seen."""
    return stamp(digest(output=output), str(time.time_ns()))


def stamp(name: str, text: str) -> str:
    """Return a file that holds `text`, and is as old as the last change to that."""
    path = SCRATCH / "stamps" / name
    if not path.exists() or path.read_text() != text:
        write_text(path, text)
    return str(path)
