"""The edges of Snakemake's graph, some of which depend on what is on disk.

A file's name holds a hash of all that it depends on, so a finished job ignores its inputs' age. A
job whose files are damaged gets a freshly written input, so that Snakemake repeats it.
"""

import time
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from metamargin.planning import damage
from metamargin.planning.datasets import Download
from metamargin.planning.jobs import Evaluation, Training
from metamargin.planning.measurements import Measurement
from metamargin.planning.plans import Job, Plan
from metamargin.storage.files import SCRATCH, write_text
from metamargin.storage.naming import digest


class Input(NamedTuple):
    """A job's input, and whether a change to it repeats the job."""

    path: str
    triggers: bool


class Graph:
    """A plan's jobs as they stood when Snakemake started.

    With `fixed`, a job's inputs stay the same unless something is damaged. Without our profile,
    Snakemake repeats a job whose list of inputs has changed.
    """

    def __init__(self, plan: Plan, *, fixed: bool) -> None:
        self.plan, self.fixed = plan, fixed
        self._is_due = cache(self._find_whether_due)

    def inputs(self, job: Job) -> list[Input]:
        """Return the inputs of one of the plan's jobs."""
        paths, due = self._needs(job), self._is_due(job.path)
        if isinstance(job, Training) and due and not self.fixed:
            # Making these shows, before any training, that the images and class names suffice.
            paths += self.plan.test_files.get(job.dataset, [])
        if due:
            renewal = [fresh_input(job.path)] if Path(job.path).exists() else []
            return [
                Input(path, True) for path in (*paths, *self.repairs_needed_for(paths), *renewal)
            ]
        # Making a missing input would repeat this job, whatever the input's age.
        kept = (x for x in paths if self.fixed or Path(x).exists() or not self._is_due(x))
        return [Input(path, False) for path in kept]

    def due(self) -> list[str]:
        """Return the outputs that a study must make, even if every report is there."""
        return [path for path in self.plan.jobs if self._is_due(path)]

    def repairs_needed_for(self, paths: Iterable[str]) -> list[str]:
        """Return what must be made again before some files can be used, as a split's store."""
        return list(dict.fromkeys(x for x in self._ancestors(paths) if self._is_due(x)))

    def _ancestors(self, paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            job = self.plan.jobs.get(path)
            if job and not isinstance(job, Training) and not self._is_due(path):
                yield from (needs := self._needs(job))
                yield from self._ancestors(needs)

    def _needs(self, job: Job) -> list[str]:
        paths = list(getattr(job, "inputs", []))
        if isinstance(job, Evaluation | Measurement):
            training = job.training
            # A run that gains a budget gets a new receipt. Until then, its finished jobs depend
            # on the training to their own budget.
            if not (self.fixed or self._is_due(job.path) or Path(training.path).exists()):
                training = training.only(max(_budgets(job)))
            paths.append(training.path)
        return paths

    def _find_whether_due(self, path: str) -> bool:
        job = self.plan.find(path)
        if path not in self.plan.jobs or job is None:
            return False
        if isinstance(job, Download):  # a deleted one is not fetched again while its store lasts
            stores = (x for sets in self.plan.images.values() for x in sets if x.download == job)
            return any(self._is_due(x.path) for x in stores) and not damage.is_done(job)
        if isinstance(job, Evaluation | Measurement):  # a model that is made again may differ
            if damage.parent_changed(job.training):
                return True
            lost = damage.faulty_files(job.training) if self._is_due(job.training.path) else []
            if any(Path(job.training.only(x).models[0]) in lost for x in _budgets(job)):
                return True
        return not damage.is_done(job)


def _budgets(job: Evaluation | Measurement) -> set[int]:
    return {job.budget} if isinstance(job, Evaluation) else job.budgets


def fresh_input(output: str) -> str:
    """Return a file that is newer than `output`, and unlike any that Snakemake has seen."""
    return file_holding(digest(output=output), str(time.time_ns()))


def file_holding(name: str, text: str) -> str:
    """Return a file that holds `text`, and is as old as the last change to that."""
    path = SCRATCH / "stamps" / name
    if not path.exists() or path.read_text() != text:
        write_text(path, text)
    return str(path)
