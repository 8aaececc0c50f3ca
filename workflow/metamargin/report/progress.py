"""How far a study has come, going by its files."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from metamargin.planning import cost
from metamargin.planning.datasets import Download, ImageSet
from metamargin.planning.jobs import Evaluation, Training
from metamargin.planning.measurements import Measurement
from metamargin.planning.plans import Job, Plan
from metamargin.planning.study import Study
from metamargin.report.results import grouped, key_title, value_text
from metamargin.run import Run, checkpoint_files, progress_file
from metamargin.runtime import failures
from metamargin.storage.files import is_locked, log_file

State = Literal["done", "running", "failed", "left"]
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


def run_outputs(study: Study) -> dict[str, list[Path]]:
    """Return each run's outputs by its folder: its training's receipt, then its records."""
    outputs = {folder: [Path(training.path)] for folder, training in study.trainings.items()}
    for job in study.scorings:
        outputs[job.training.folder].append(Path(job.path))
    return outputs


def run_state(outputs: Sequence[Path], workflow_began: float | None) -> State:
    """Return a run's state. It is done once it is evaluated and measured.

    `workflow_began` is the time at which the study's workflow started, if one is alive. That
    workflow will try earlier failures again, and a run that it has begun is running even between
    two jobs.
    """
    receipt, *records = outputs
    if all(map(Path.exists, records)):  # with no receipt, if another study trained it
        return "done"
    missing = [path for path in outputs if not path.exists()]
    if any(is_locked(log_file(path)) for path in missing):
        return "running"
    if any(failures.reason(path, since=workflow_began or 0) for path in missing):
        return "failed"
    if workflow_began is None:
        return "left"
    work = [*outputs, *checkpoint_files(receipt.parent).values()]
    return "running" if any(_written_since(path, workflow_began) for path in work) else "left"


def _written_since(path: Path, moment: float) -> bool:
    with suppress(FileNotFoundError):
        return path.stat().st_mtime >= moment - 1  # some file systems keep whole seconds
    return False


def run_titles(study: Study) -> dict[str, str]:
    """Name each run, by its folder, with what tells it from the study's others."""
    titles = {}
    for title, alike in grouped(study.trainings.values(), lambda x: _title(study, x)).items():
        settings = [_settings(training.run) for training in alike]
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
    words += [f"seed {run.seed}"] if len(study.seeds) > 1 else []
    words += [training.dataset.title] if len(study.datasets) > 1 else []
    return ", ".join(words)


def _settings(run: Run) -> dict[str, object]:
    plain = {key: value for key, value in vars(run).items() if not isinstance(value, dict | None)}
    return plain | run.options | (run.loss_options or {}) | (run.backbone_options or {})


class StudyWatch:
    """Follows the runs and jobs of a plan that this process has started."""

    def __init__(self, plan: Plan) -> None:
        self.study, self.began = plan.study, time.time()
        self.titles, self._outputs = run_titles(self.study), run_outputs(self.study)
        jobs = (job for job in plan.jobs.values() if type(job) in VERBS)
        self._left = {job.path: job for job in jobs if not Path(job.path).exists()}
        self._seconds = {path: _modelled_seconds(job) for path, job in self._left.items()}
        self._first_shares: dict[str, float] = {}
        self._computing_since: float | None = None
        #: The jobs in progress by their outputs, and the runs' states by their folders.
        self.running: dict[str, Running] = {}
        self.states: dict[str, State] = dict.fromkeys(self._outputs, "left")
        self.update()

    def update(self) -> None:
        """Look at the files again."""
        self._left = {path: job for path, job in self._left.items() if not Path(path).exists()}
        self.running = {
            path: Running(self._title(job), self._share(job))
            for path, job in self._left.items()
            if is_locked(log_file(Path(path)))
        }
        for folder, outputs in self._outputs.items():
            if self.states[folder] != "done":
                self.states[folder] = run_state(outputs, self.began)
        if any(self._seconds[path] for path in self.running):
            self._computing_since = self._computing_since or time.time()

    def seconds_left(self) -> float | None:
        """Return the modelled time of the work left, at the pace of the work done so far."""
        done = left = 0.0
        for path, seconds in self._seconds.items():
            share = (self.running[path].share or 0) if path in self.running else 0
            share = share if path in self._left else 1
            if path not in self._left or self.states.get(_folder(self._left[path])) != "failed":
                done += seconds * max(0, share - self._first_shares.get(path, 0))
                left += seconds * (1 - share)
        if not (done and self._computing_since):
            return None
        return (time.time() - self._computing_since) * left / done

    def _title(self, job: Job) -> str:
        name = self.titles[folder] if (folder := _folder(job)) else vars(job)["name"]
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
