"""How far a study has come, going by its files."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from metamargin.planning import cost
from metamargin.planning.datasets import Download, ImageSet
from metamargin.planning.jobs import Evaluation, Training
from metamargin.planning.measurements import Measurement
from metamargin.planning.plans import Job, Plan
from metamargin.planning.study import Study
from metamargin.report.results import grouped, key_title, value_text
from metamargin.run import Run, progress_file
from metamargin.storage.files import failure_note, is_locked, log_file

VERBS = {
    Download: "Downloading",
    ImageSet: "Preparing",
    Training: "Training",
    Evaluation: "Scoring",
    Measurement: "Bounds of",
}


class Running(NamedTuple):
    """A job in progress. Only training knows the share that it has done."""

    title: str
    share: float | None


def run_titles(study: Study) -> dict[str, str]:
    """Name each run, by its folder, with what tells it from the study's others."""
    titles = {}
    for title, alike in grouped(study.trainings.values(), lambda x: _title(study, x)).items():
        settings = [_settings(each.run) for each in alike]
        for training, own in zip(alike, settings, strict=True):
            differing = (
                f"{key_title(key)} {value_text(value)}"
                for key, value in own.items()
                if any(other.get(key) != value for other in settings)
            )
            titles[training.folder] = ", ".join([title, *differing])
    return titles


def _title(study: Study, training: Training) -> str:
    run = training.run
    words = [run.info.title, study.loss_info(run.loss).title]
    words += [f"ρ = {run.rho:g}"] if run.rho else []
    words += [f"{run.training_shape[1]}-shot"] if run.validate_every else []
    words += [f"seed {run.seed}"] * (len(study.settings["seeds"]) > 1)
    return ", ".join(words + [training.dataset.title] * (len(study.datasets) > 1))


def _settings(run: Run) -> dict[str, object]:
    plain = {key: value for key, value in vars(run).items() if not isinstance(value, dict | None)}
    return plain | run.options | (run.loss_options or {}) | (run.backbone_options or {})


class Progress:
    """Follows a plan's runs. A run is done once it is trained and scored."""

    def __init__(self, plan: Plan) -> None:
        self.study, self.began = plan.study, time.time()
        self.titles = run_titles(self.study)
        jobs = (job for job in plan.jobs.values() if type(job) in VERBS)
        self._left = {job.path: job for job in jobs if not Path(job.path).exists()}
        self._seconds = {path: _modelled_seconds(job) for path, job in self._left.items()}
        self._first_shares: dict[str, float] = {}
        self._computing_since: float | None = None
        self.running: dict[str, Running] = {}
        #: The folders of the runs in each state.
        self.failed: set[str] = set()
        self.done = self.study.trainings.keys() - self._unfinished()

    def update(self) -> Iterator[Training]:
        """Look at the files again, and yield the runs that have ended since the last look."""
        self.running, before = {}, self.done | self.failed
        for path, job in list(self._left.items()):
            note = failure_note(Path(path))
            if Path(path).exists():
                del self._left[path]
                self.failed.discard(_folder(job))
            elif is_locked(log_file(Path(path))):
                self.running[path] = Running(self._title(job), self._share(job))
            elif _folder(job) and note.exists() and note.stat().st_mtime >= self.began - 1:
                self.failed.add(_folder(job))
        self.done = self.study.trainings.keys() - self._unfinished()
        if any(self._seconds[path] for path in self.running):
            self._computing_since = self._computing_since or time.time()
        return (self.study.trainings[x] for x in sorted((self.done | self.failed) - before))

    @property
    def runs_running(self) -> int:
        """The number of runs that have a job in progress."""
        return len({_folder(self._left[path]) for path in self.running} - {""} - self.done)

    def seconds_left(self) -> float | None:
        """Return the modelled time of the work left, at the pace of the work done so far."""
        done = left = 0.0
        for path, seconds in self._seconds.items():
            share = (self.running[path].share or 0) if path in self.running else 0
            share = share if path in self._left else 1
            if path not in self._left or _folder(self._left[path]) not in self.failed:
                done += seconds * max(0, share - self._first_shares.get(path, 0))
                left += seconds * (1 - share)
        if not (done and self._computing_since):
            return None
        return (time.time() - self._computing_since) * left / done

    def _unfinished(self) -> set[str]:
        return {_folder(job) for job in self._left.values() if isinstance(job, Evaluation)}

    def _title(self, job: Job) -> str:
        name = self.titles[x] if (x := _folder(job)) else vars(job)["name"]
        return f"{VERBS[type(job)]} {name}"

    def _share(self, job: Job) -> float | None:
        with suppress(OSError, ValueError):
            file = progress_file(Path(_folder(job)))
            if isinstance(job, Training) and file.stat().st_mtime >= self.began:
                first, now = map(float, file.read_text().split())
                self._first_shares[job.path] = first
                return now
        return None


def _folder(job: Job) -> str:
    """Return the folder of a job's run, or nothing for a job on data."""
    return Path(job.path).parent.as_posix() if isinstance(job, cost.RunJob) else ""


def _modelled_seconds(job: Job) -> float:
    if not isinstance(job, cost.RunJob):
        return 0
    estimate = cost.Estimate(job, cost.USUAL_SIZE)
    return estimate.seconds(estimate.modelled_speed()) * estimate.training.threads
