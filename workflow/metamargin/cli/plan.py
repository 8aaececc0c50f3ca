"""`metamargin plan`: what a study still costs on this machine."""

import shutil
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path

import torch

from metamargin.planning import cost, order
from metamargin.planning.datasets import Splitting
from metamargin.planning.jobs import Training
from metamargin.planning.planner import Planner
from metamargin.planning.study import Study
from metamargin.planning.survey import survey
from metamargin.report import registry
from metamargin.run import checkpoint_files
from metamargin.runtime import devices, machine
from metamargin.training import stopwatch
from metamargin.wording import columns, count, duration, size

#: Assumed: a job that needs no torch, and one core's decoding of an image.
SMALL_JOB_SECONDS, DECODE_SECONDS = 0.4, 0.004
#: An update that is modelled to take longer on a CPU is not tried: it may not fit in memory.
LONGEST_UPDATE = 60


class CostEstimator:
    """Times a few steps of each kind of run, and scales them to the jobs that a study has left."""

    def __init__(self, planner: Planner, study: Study, cores: int) -> None:
        self.study, self.cores = study, cores
        left = [job for job in planner.jobs(study) if not Path(job.path).exists()]
        self.sizes = {name: cost.size_of(each) for name, each in study.datasets.items()}
        #: By folder, the stores that are yet to be prepared.
        self.stores: dict[str, cost.Size] = {}
        for job in (job for job in left if isinstance(job, Splitting)):
            self._survey(job)
        self.device = devices.start(study.settings["device"], cores, wait=False)
        self.runs_left = sum(isinstance(job, Training) for job in left)
        self.jobs = self.jobs_left(study)
        reports = sum(not Path(each).exists() for each in registry.outputs(study))
        self.small_jobs = len(left) - len(self.jobs) + reports
        #: The titles of the methods whose times are modelled.
        self.modelled: set[str] = set()
        self._speeds: dict[tuple[str, int], cost.Speed] = {}

    def jobs_left(self, study: Study) -> list[cost.Estimate]:
        """Return the unfinished jobs on runs, of the study or of a variation on it."""
        jobs: list[tuple[cost.RunJob, Training]] = [(e, e) for e in study.trainings.values()]
        jobs += [(each, each.training) for each in study.scorings]
        return [
            cost.Estimate(job, self.sizes[training.dataset.name])
            for job, training in jobs
            if not Path(job.path).exists()
        ]

    def seconds(self, estimate: cost.Estimate) -> float:
        """Return a job's time, times the share of the machine that it takes."""
        saved = checkpoint_files(Path(estimate.training.folder), 0, estimate.steps)
        on_cpu = max(1, min(self.cores // estimate.training.threads, self.runs_left))
        at_once = torch.cuda.device_count() if self.device.type == "cuda" else on_cpu
        return estimate.seconds(self._speed(estimate), max(saved, default=0)) / at_once

    def _survey(self, job: Splitting) -> None:
        images: dict[str, float] = {}
        for each in reversed(job.image_sets):
            found = survey(each, all_train=bool(images))
            images |= found.images
            self.stores |= {} if Path(each.path).exists() else {each.folder: found}
        self.sizes[job.dataset.name] = cost.Size(images, found.side)

    def _speed(self, estimate: cost.Estimate) -> cost.Speed:
        """Runs that differ only in data, loss, seed or a named option are timed once."""
        job, training, run = estimate.job, estimate.training, estimate.run
        if self.device.type == "cpu" and estimate.modelled_speed().update > LONGEST_UPDATE:
            self.modelled.add(run.info.title)
            return estimate.modelled_speed()
        own = (e for e in self.study.evaluations if e.training.run.method == run.method)
        tests = (each.test for each in chain(own, self.study.evaluations))
        test = (job.validation or next(tests)) if isinstance(job, Training) else job.test
        options = {key: run.options[key] for key in run.options.keys() - run.info.named_options}
        key = (
            replace(
                run, data="", loss="", rho=None, loss_options=None, seed=0, options=options
            ).name,
            test.shot,
        )
        if key not in self._speeds:
            print(f"Timing {run.info.title}, {test.shot}-shot", file=sys.stderr)
            torch.set_num_threads(min(training.threads, self.cores))
            self._speeds[key] = stopwatch.measure(training, test, estimate.size.side, self.device)
        return self._speeds[key]


@devices.room_on_gpu("set `device: cpu` to price the CPU")
def price(planner: Planner, study: Study, cores: int) -> str:
    """Return a table of the time, memory and disk that a study still needs, with notes."""
    estimator = CostEstimator(planner, study, cores)
    download = 1e9 * planner.gigabytes_to_download(study)
    needs = _needs(estimator, download)
    rows = [["", "Runs", "Done", "Time left", "Memory per job", "Disk"]]
    for title, need in needs.items():
        runs = [f"{need[key]:.0f}" if need["runs"] else "" for key in ("runs", "done")]
        memory = size(need["memory"]) if need["memory"] else ""
        rows.append([title, *runs, duration(need["seconds"]), memory, size(need["disk"])])
    hardware = devices.describe(estimator.device)["device"]
    lines = [f"The study '{study.name}' on {hardware}, with {count(cores, 'core')}:", columns(rows)]
    lines.append("Runs are scaled up from a few steps timed here. Data and reports are modelled.")
    for title in sorted(estimator.modelled):
        lines.append(f"Runs of {title} that are too slow to time here are modelled, not measured.")
    if estimator.device.type == "cuda":
        lines.append("This is for one run on each GPU at a time; several may well be faster.")
    if download:
        lines.append(f"The time leaves out a download of {size(download)}.")
    total, free = machine.memory_mb() * 2**20, shutil.disk_usage(".").free
    lines.append(f"This machine has {size(total)} of memory and {size(free)} of free disk.")
    if needs["In all"]["disk"] > free:
        lines.append("That is too little disk. Choose another place with --directory.")
    start = needs["Data and reports"]["seconds"]
    return "\n".join([*lines, *_arrivals(estimator, start), *_savings(estimator)])


def _arrivals(estimator: CostEstimator, start: float) -> list[str]:
    """When each row of the tables is whole, and how many cells are in by then."""
    study, seconds = estimator.study, {e.job.path: estimator.seconds(e) for e in estimator.jobs}
    times, whole = order.arrivals(study, seconds), defaultdict[str, float](float)
    for cell, time in zip(study.cells, times, strict=True):
        whole[cell.method] = max(whole[cell.method], time)
    rows = [["", "In after", "Cells in by then"]]
    for method, time in sorted(whole.items(), key=lambda each: each[1]):
        cells = f"{sum(each <= time for each in times)} of {len(times)}"
        rows.append([study.info(method).title, duration(start + time) if time else "done", cells])
    heading = "The cheapest runs go first. `metamargin tables` will have these rows in every table:"
    return ["", heading, columns(rows)] if any(times) else []


def _savings(estimator: CostEstimator) -> list[str]:
    """What one ρ, or leaving out the costliest method, would save."""
    study, by_method = estimator.study, defaultdict[str, float](float)
    for each in estimator.jobs:
        by_method[each.run.method] += estimator.seconds(each)
    total, methods = sum(by_method.values()), study.settings["methods"]
    changes = {"`rhos: [1]`": {"rhos": [1.0]}}
    if len(methods) > 1:
        costliest = max(methods, key=lambda each: by_method[each])
        rest = [each for each in methods if each != costliest]
        changes[f"Leaving {costliest} out of `methods`"] = {"methods": rest}
    lines = []
    for words, change in changes.items():
        jobs = estimator.jobs_left(Study(study.name, study.settings | change, study.datasets))
        if (saved := total - sum(map(estimator.seconds, jobs))) > total / 100:
            lines.append(f"{words} would save {duration(saved)} ({saved / total:.0%}).")
    return lines


def _needs(estimator: CostEstimator, download: float) -> dict[str, dict[str, float]]:
    """The table's numbers, by row and column."""
    needs: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for training in estimator.study.trainings.values():
        needs[training.run.info.title]["runs"] += 1
        needs[training.run.info.title]["done"] += Path(training.path).exists()
    for each in estimator.jobs:
        need = needs[each.run.info.title]
        memory = each.host_mb(on_gpu=estimator.device.type == "cuda")
        need["seconds"] += estimator.seconds(each)
        need["disk"] += each.trains * each.disk_bytes()
        need["memory"] = max(need["memory"], memory * 2**20)
    other = needs["Data and reports"]
    other.update(seconds=SMALL_JOB_SECONDS * estimator.small_jobs, disk=download)
    for images, side in estimator.stores.values():
        other["seconds"] += sum(images.values()) * DECODE_SECONDS / min(4, estimator.cores)
        other["disk"] += sum(images.values()) * 3 * side**2
    total = {
        key: sum(row[key] for row in needs.values()) for key in ("runs", "done", "seconds", "disk")
    }
    return needs | {"In all": total | {"memory": max(row["memory"] for row in needs.values())}}
