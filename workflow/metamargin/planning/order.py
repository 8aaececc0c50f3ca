"""The order in which runs train: the cheapest first, so that most of each table comes early."""

from collections.abc import Mapping
from itertools import accumulate

from metamargin.planning import cost
from metamargin.planning.jobs import Training
from metamargin.planning.study import Study


def priority(job: Training) -> float:
    """Return a run's priority for Snakemake: the higher, the less time it is modelled to take.

    It lies between 0 and 1. So evaluation, at 1, goes ahead of all training, and the bounds'
    terms, at 0, come after it. It does not change as datasets are prepared.
    """
    estimate = cost.Estimate(job, cost.USUAL_SIZE)
    return 1 / (1 + estimate.seconds(estimate.modelled_speed()) / 3600)


def arrivals(study: Study, seconds: Mapping[str, float]) -> list[float]:
    """Return the time until each of a study's cells is in. `seconds` has each job's, by path.

    Runs of equal priority start in any order, so each counts as in when they all are.
    """
    priorities = {folder: priority(job) for folder, job in study.trainings.items()}
    spent = dict.fromkeys(sorted(priorities.values(), reverse=True), 0.0)
    for folder, training in study.trainings.items():
        spent[priorities[folder]] += seconds.get(training.path, 0)
    for job in study.evaluations:
        spent[priorities[job.training.folder]] += seconds.get(job.path, 0)
    until = dict(zip(spent, accumulate(spent.values()), strict=True))
    left = ([job for job in cell.candidates if job.path in seconds] for cell in study.cells)
    return [
        max((until[priorities[job.training.folder]] for job in jobs), default=0) for jobs in left
    ]
