"""`metamargin plan`: what a study still costs on this machine."""

import shutil
from collections import defaultdict
from dataclasses import astuple, dataclass
from pathlib import Path

import torch

from metamargin.errors import UserError
from metamargin.outputs import registry
from metamargin.planning import Settings, cost, order
from metamargin.planning.datasets import Splitting
from metamargin.planning.jobs import Evaluation, Training
from metamargin.planning.planner import Planner
from metamargin.planning.study import Study
from metamargin.planning.survey import survey
from metamargin.run import checkpoint_files
from metamargin.runtime import devices, machine
from metamargin.training.stopwatch import Stopwatch
from metamargin.wording import columns, count, duration, size

#: Assumed: a job that needs no torch, and one core's decoding of an image.
SMALL_JOB_SECONDS, DECODE_SECONDS = 0.4, 0.004
#: An update that is modelled to take longer on a CPU is not tried: it may not fit in memory.
LONGEST_UPDATE = 60


@dataclass
class Need:
    """One row of the table. Memory and disk are in bytes."""

    runs: int = 0
    done: int = 0
    seconds: float = 0
    memory: float = 0
    disk: float = 0

    def cells(self) -> list[str]:
        """Return its numbers as text."""
        runs = [str(self.runs), str(self.done)] if self.runs else ["", ""]
        memory = size(self.memory) if self.memory else ""
        return [*runs, duration(self.seconds), memory, size(self.disk)]


class CostEstimator:
    """Times a few steps of each kind of run, and scales them to the jobs that a study has left."""

    def __init__(self, planner: Planner, study: Study, cores: int) -> None:
        self.planner, self.study, self.cores = planner, study, cores
        left = [job for job in planner.jobs(study) if not Path(job.path).exists()]
        self.sizes = {name: cost.size_of(dataset) for name, dataset in study.datasets.items()}
        #: By folder, the stores that are yet to be prepared.
        self.stores: dict[str, cost.Size] = {}
        for job in left:
            if isinstance(job, Splitting):
                self._survey(job)
        self.device = devices.start(study.device, cores, wait=False)
        self.stopwatch = Stopwatch(self.device, cores)
        self.runs_left = sum(isinstance(job, Training) for job in left)
        #: The titles of the methods whose times are modelled.
        self.modelled: set[str] = set()
        #: The episodes on which a run that does not validate is timed.
        self.usual_test = study.evaluations[0].test
        self.jobs = self.jobs_left(study)
        reports = sum(not Path(path).exists() for path in registry.outputs(study))
        self.small_jobs = len(left) - len(self.jobs) + reports

    def jobs_left(self, study: Study) -> dict[cost.Estimate, float]:
        """Return the unfinished jobs on runs, and the seconds of the whole machine each takes."""
        jobs: list[tuple[cost.RunJob, Training]] = [(job, job) for job in study.trainings.values()]
        jobs += [(job, job.training) for job in study.scorings]
        estimates = [
            cost.Estimate(job, self.sizes[training.dataset.name])
            for job, training in jobs
            if not Path(job.path).exists()
        ]
        embedded = set()
        for estimate in estimates:  # of the heads on one model, only the first embeds the images
            if isinstance(job := estimate.job, Evaluation) and job.head:
                if (job.model, job.test.dataset) in embedded:
                    estimate.scored = [(file, 0) for file, _ in estimate.scored]
                embedded.add((job.model, job.test.dataset))
        return {estimate: self._seconds(estimate) for estimate in estimates}

    def _seconds(self, estimate: cost.Estimate) -> float:
        job, training, speed = estimate.job, estimate.training, estimate.modelled_speed()
        if self.device.type == "cpu" and speed.update > LONGEST_UPDATE:
            self.modelled.add(estimate.run.info.title)
        else:
            test = (job.validation or self.usual_test) if isinstance(job, Training) else job.test
            speed = self.stopwatch.speed(training, test.protocol, estimate.size.side)
        saved = checkpoint_files(Path(training.folder), 0, estimate.steps)
        on_cpu = max(1, min(self.cores // training.threads, self.runs_left))
        at_once = torch.cuda.device_count() if self.device.type == "cuda" else on_cpu
        return estimate.seconds(speed, max(saved, default=0)) / at_once

    def _survey(self, job: Splitting) -> None:
        images: dict[str, float] = {}
        for image_set in reversed(job.image_sets):
            found = survey(image_set, all_train=bool(images), by_image=job.dataset.by_image)
            images |= found.images
            if not Path(image_set.path).exists():
                self.stores[image_set.folder] = found
        self.sizes[job.dataset.name] = cost.Size(images, found.side)


@devices.room_on_gpu("set `device: cpu` to price the CPU")
def price(planner: Planner, study: Study, cores: int) -> str:
    """Return a table of the time, memory and disk that a study still needs, with notes."""
    estimator = CostEstimator(planner, study, cores)
    download = 1e9 * planner.gigabytes_to_download(study)
    needs = _needs(estimator, download)
    rows = [["", "Runs", "Done", "Time left", "Memory per job", "Disk"]]
    rows += [[title, *need.cells()] for title, need in needs.items()]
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
    if needs["In all"].disk > free:
        lines.append("That is too little disk. Choose another place with --directory.")
    start = needs["Data and reports"].seconds
    return "\n".join([*lines, *_arrivals(estimator, start), *_savings(estimator)])


def _arrivals(estimator: CostEstimator, start: float) -> list[str]:
    """Say when each method's rows are complete, and how many cells are in by then."""
    study = estimator.study
    seconds = {estimate.job.path: time for estimate, time in estimator.jobs.items()}
    times, whole = order.arrivals(study, seconds), defaultdict[str, float](float)
    for cell, time in zip(study.cells, times, strict=True):
        whole[cell.method] = max(whole[cell.method], time)
    rows = [["", "In after", "Cells in by then"]]
    for method, time in sorted(whole.items(), key=lambda item: item[1]):
        cells = f"{sum(arrival <= time for arrival in times)} of {len(times)}"
        rows.append([study.info(method).title, duration(start + time) if time else "done", cells])
    heading = "The cheapest runs go first. `metamargin tables` will have these rows in every table:"
    return ["", heading, columns(rows)] if any(times) else []


def _savings(estimator: CostEstimator) -> list[str]:
    """Say what one ρ, or leaving out the costliest method, would save."""
    study, by_method = estimator.study, defaultdict[str, float](float)
    for estimate, seconds in estimator.jobs.items():
        by_method[estimate.run.method] += seconds
    total, methods = sum(by_method.values()), [*{cell.row.method: None for cell in study.cells}]
    changes: dict[str, Settings] = {"`rhos: [1]`": {"rhos": [1.0]}}
    if len(methods) > 1:
        costliest = max(methods, key=lambda method: by_method[method])
        rest = [method for method in methods if method != costliest]
        changes[f"Leaving {costliest} out of `methods`"] = {"methods": rest}
    lines = []
    for words, change in changes.items():
        try:
            jobs = estimator.jobs_left(estimator.planner.plan_afresh(study.name, **change).study)
        except UserError:  # another key of the study names what was left out
            continue
        if (saved := total - sum(jobs.values())) > total / 100:
            lines.append(f"{words} would save {duration(saved)} ({saved / total:.0%}).")
    return lines


def _needs(estimator: CostEstimator, download: float) -> dict[str, Need]:
    """Return the table's rows by their titles."""
    needs = defaultdict[str, Need](Need)
    for training in estimator.study.trainings.values():
        needs[training.run.info.title].runs += 1
        needs[training.run.info.title].done += Path(training.path).exists()
    for estimate, seconds in estimator.jobs.items():
        need = needs[estimate.run.info.title]
        need.seconds += seconds
        need.disk += estimate.disk_bytes() if estimate.trains else 0
        memory = estimate.host_mb(on_gpu=estimator.device.type == "cuda") * 2**20
        need.memory = max(need.memory, memory)
    data = needs["Data and reports"]
    data.seconds, data.disk = SMALL_JOB_SECONDS * estimator.small_jobs, download
    for images, side in estimator.stores.values():
        data.seconds += sum(images.values()) * DECODE_SECONDS / min(4, estimator.cores)
        data.disk += sum(images.values()) * 3 * side**2
    runs, done, times, memories, disks = zip(*map(astuple, needs.values()), strict=True)
    return needs | {"In all": Need(sum(runs), sum(done), sum(times), max(memories), sum(disks))}
