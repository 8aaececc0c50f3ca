"""`metamargin plan`: what a study still costs on this machine."""

import shutil
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from metamargin.data.episodes import EpisodeSpec
from metamargin.data.survey import survey
from metamargin.planning import cost
from metamargin.planning.datasets import EpisodeFile, Splitting
from metamargin.planning.jobs import Evaluation, Training
from metamargin.planning.measurements import Measurement
from metamargin.planning.planner import Planner
from metamargin.planning.study import Study
from metamargin.run import checkpoint_files
from metamargin.runtime import devices, machine
from metamargin.training.stopwatch import measure
from metamargin.wording import columns, count, duration, size

#: A job that needs no torch.
SMALL_JOB_SECONDS = 0.4
LONGEST_UPDATE = 60


@dataclass
class Need:
    runs: int = 0
    done: int = 0
    #: Of the whole machine: a job that leaves cores to others counts for its share.
    seconds: float = 0
    memory_mb: int = 0
    disk_bytes: int = 0


class CostEstimator:
    def __init__(self, planner: Planner, study: Study, cores: int) -> None:
        self.study, self.cores, self.jobs = study, cores, planner.jobs(study)
        splits = [job for job in self.jobs if isinstance(job, Splitting)]
        self.surveys = {split.dataset.name: survey(split.image_sets) for split in splits}
        self.device = devices.start(study.settings["device"], cores)
        self.runs_left = sum(not Path(each.path).exists() for each in study.trainings.values())
        self.download_bytes = int(1e9 * planner.gigabytes_to_download(study))
        self.start = _start_seconds()
        self._speeds: dict[tuple[str, int], cost.Speed] = {}

    def needs(self) -> dict[str, Need]:
        """By the method's title, with a line for all that is not training or evaluation."""
        needs: dict[str, Need] = defaultdict(Need)
        other = Need()
        for job in self.jobs:
            finished = Path(job.path).exists()
            if isinstance(job, Training):
                need = needs[job.run.info.title]
                need.runs, need.done = need.runs + 1, need.done + finished
                if not finished:
                    self._add_training(need, job)
            elif isinstance(job, Evaluation | Measurement) and not finished:
                need, images = needs[job.training.run.info.title], self._images(job.training)
                seconds = cost.scoring_seconds(job, self._speed(job.training, job.test), images)
                need.seconds += seconds * self._share(job.training)
                need.memory_mb = max(need.memory_mb, cost.memory_mb(job))
            elif not finished:
                other.seconds += SMALL_JOB_SECONDS
        pending = {
            key: each for found in self.surveys.values() for key, each in found.pending.items()
        }
        other.seconds += sum(store.seconds for store in pending.values())
        other.seconds += SMALL_JOB_SECONDS * sum(
            not Path(each).exists() for each in self.study.outputs
        )
        other.disk_bytes = self.download_bytes + sum(each.store_bytes for each in pending.values())
        return {**needs, "Data and reports": other}

    def _add_training(self, need: Need, training: Training) -> None:
        images = self._images(training)
        saved = checkpoint_files(Path(training.folder), 0, cost.total_steps(training, images))
        episodes = next(job.test for job in self.study.scorings if job.training is training)
        speed = self._speed(training, episodes)
        seconds = cost.training_seconds(training, speed, images, max(saved, default=0))
        need.seconds += seconds * self._share(training)
        need.memory_mb = max(need.memory_mb, cost.memory_mb(training))
        need.disk_bytes += cost.disk_bytes(training)

    def _images(self, training: Training) -> cost.Images:
        return self.surveys[training.dataset.name].images

    def _share(self, training: Training) -> float:
        if self.device.type == "cuda":
            return 1 / torch.cuda.device_count()
        return 1 / max(1, min(self.cores // training.threads, self.runs_left))

    def _speed(self, training: Training, episodes: EpisodeFile) -> cost.Speed:
        """Runs that differ only in data, loss, seed or a named option are measured once."""
        run = training.run
        options = {
            key: run.options[key] for key in run.options if key not in run.info.named_options
        }
        key = (
            replace(run, data="", loss="", rho=None, seed=0, options=options).name,
            episodes.shot,
        )
        if key not in self._speeds:
            print(f"Timing {run.info.title}, {episodes.shot}-shot", file=sys.stderr)
            torch.set_num_threads(min(training.threads, self.cores))
            shape = EpisodeSpec(episodes.way, episodes.shot, episodes.query)
            side = self.surveys[training.dataset.name].store_side
            self._speeds[key] = self._measure(training, shape, side)
        return self._speeds[key]

    def _measure(self, training: Training, shape: EpisodeSpec, side: int) -> cost.Speed:
        run, on_gpu = training.run, self.device.type == "cuda"
        # One WRN-28 episode takes minutes on a CPU, and more memory than many have.
        reference = cost.reference_speed(run, training.validation, on_gpu)
        if not on_gpu and reference.update > LONGEST_UPDATE:
            print("  It is too slow to time here; taking an estimate.", file=sys.stderr)
            return reference
        trains = max(training.budgets) > 0
        return measure(run, shape, side, self.device, self.start, trains=trains)


def _start_seconds() -> float:
    """What a job spends on imports: between an evaluation's and a training's, which has Adam."""
    before = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import torch"], check=True)
    return 1.5 * (time.perf_counter() - before)


def price(planner: Planner, study: Study, cores: int) -> str:
    estimator = CostEstimator(planner, study, cores)
    needs = estimator.needs()
    needs["In all"] = total = Need(
        runs=sum(need.runs for need in needs.values()),
        done=sum(need.done for need in needs.values()),
        seconds=sum(need.seconds for need in needs.values()),
        memory_mb=max(need.memory_mb for need in needs.values()),
        disk_bytes=sum(need.disk_bytes for need in needs.values()),
    )
    rows = [["", "Runs", "Done", "Time left", "Memory per job", "Disk"]] + [
        [
            title,
            *([str(need.runs), str(need.done)] if need.runs else ["", ""]),
            duration(need.seconds),
            size(need.memory_mb * 2**20) if need.memory_mb else "",
            size(need.disk_bytes),
        ]
        for title, need in needs.items()
    ]
    hardware = devices.describe(estimator.device)["device"]
    lines = [f"The study '{study.name}' on {hardware}, with {count(cores, 'core')}:", columns(rows)]
    if estimator.device.type == "cuda":
        lines.append("This is for one run on each GPU at a time; several may well be faster.")
    if estimator.download_bytes:
        lines.append(f"The time leaves out a download of {size(estimator.download_bytes)}.")
    memory, free = machine.memory_mb() * 2**20, shutil.disk_usage(".").free
    lines.append(f"This machine has {size(memory)} of memory and {size(free)} of free disk.")
    if total.disk_bytes > free:
        lines.append("That is too little disk. Choose another place with --directory.")
    return "\n".join(lines)
