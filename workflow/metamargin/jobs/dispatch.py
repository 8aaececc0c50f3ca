"""From a job of a plan to the function that does its work.

Imports are late, so that a job that needs no torch starts at once.
"""

import os
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from metamargin.errors import UserError
from metamargin.jobs import data
from metamargin.outputs import registry
from metamargin.outputs.tables.document import PARTIAL
from metamargin.planning import damage, study_file
from metamargin.planning.datasets import Download, ImageSet, Splitting
from metamargin.planning.jobs import ClassTexts, EpisodeFile, Evaluation, Training
from metamargin.planning.measurements import Measurement
from metamargin.planning.plans import Job, Plan
from metamargin.planning.set_aside import set_aside
from metamargin.planning.study import Study
from metamargin.report.declaration import by_products
from metamargin.run import START, PretrainedWeights, kept_features
from metamargin.storage.files import write_text
from metamargin.storage.integrity import weights_digest
from metamargin.storage.locks import locked

CHECKPOINT_SECONDS = 60


class Resources(NamedTuple):
    """What Snakemake grants a job."""

    device: str
    threads: int
    gpu_mb: int


def make(output: Path, plan: Plan, resources: Resources) -> None:
    """Do the job of a plan that makes `output`."""
    job = plan.find(output.as_posix())
    if job and not isinstance(job, Training):
        _remove_faulty_files(job)
    match job:
        case Download():
            data.download(job)
        case ImageSet():
            data.prepare(job, resources.threads)
        case Splitting():
            data.split(job)
        case EpisodeFile():
            _draw_episodes(job)
        case ClassTexts():
            data.embed_class_names(job)
        case PretrainedWeights():
            from metamargin.backbones.pretrained import fetch

            fetch(job.name, job.weights)
            write_text(output, "")
        case Training():
            train(job, plan, **resources._asdict())
        case Evaluation() | Measurement():
            _score(job, resources)
        case None if output.name == "study.json":
            registry.remove_reports(output.parent)  # none may outlive the settings that it shows
            study_file.write(plan.study, output)
        case None:
            _write_report(plan.study, output, resources.threads)


def _remove_faulty_files(job: Job) -> None:
    for path in damage.faulty_files(job):
        path.unlink(missing_ok=True)  # or the job would take it for work that is done


def _follow_start(job: Training, source: Training, start: Path) -> None:
    """Begin a run anew if it started from other weights than its source has now."""
    folder = Path(job.folder)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / ".lock", "training this run"):
        if not start.exists() or damage.parent_changed(source):
            raise UserError(
                f"{start} is being trained anew. Run the study again once that is done."
            )
        if damage.parent_changed(job):
            set_aside(folder)
        write_text(folder / START, weights_digest(start))


def _draw_episodes(job: EpisodeFile) -> None:
    from metamargin.data import seen
    from metamargin.data.episodes import save_groups
    from metamargin.data.splits import Split

    split = Split.open(Path(job.dataset.split))
    if job.unseen_in:
        trained = Split.open(Path(job.unseen_in.split))
        how_to_ask = "add `seen_classes: true` to its entry under `tests`"
        names = seen.seen_names(trained)
        split = seen.without_seen(split, names, trained, job.protocol.least_way, how_to_ask)
    groups = job.protocol.groups(split, job.part, job.count)
    save_groups(groups, Path(job.path), [*split.subsets[job.part].classes])


def train(job: Training, plan: Plan, **resources: Any) -> None:
    """Train a run of a plan, on the `device` and with any other `Resources` that are given."""
    from metamargin.training import job as training

    if job.source and job.start:
        _follow_start(job, job.source, Path(job.start))
    _remove_faulty_files(job)
    training.train(
        job.run,
        sorted(job.budgets),
        split=Path(job.dataset.split),
        validation=Path(job.validation.path) if job.validation else None,
        output=Path(job.path),
        start=Path(job.start) if job.start else None,
        rivals=[Path(rival.models[-1]) for rival in plan.rivals(job)],
        checkpoint_seconds=float(os.getenv("METAMARGIN_CHECKPOINT_SECONDS", CHECKPOINT_SECONDS)),
        **resources,
    )


def _score(job: Evaluation | Measurement, resources: Resources) -> None:
    from metamargin.backbones.texts import Texts
    from metamargin.data import seen
    from metamargin.data.episodes import drawn_classes, load_groups
    from metamargin.data.splits import Split
    from metamargin.evaluation.job import evaluate
    from metamargin.runtime import devices
    from metamargin.theory.job import measure

    split, test = Split.open(Path(job.test.dataset.split)), load_groups(Path(job.test.path))
    device, output = devices.start(*resources), Path(job.path)
    if isinstance(job, Measurement):
        measure(job.models, split, test[0], device, output, **job.how)
        return
    if job.test.unseen_in:
        split = seen.with_test_classes(split, drawn_classes(Path(job.test.path)))
    is_other = job.test.dataset != job.validation.dataset
    evaluate(
        Path(job.model),
        Split.open(Path(job.validation.dataset.split)) if is_other else split,
        load_groups(Path(job.validation.path)),
        test,
        job.options,
        device,
        output,
        head=job.head,
        head_file=Path(job.head_file) if job.head else None,
        test_split=split if is_other else None,
        test_crop=job.test_crop,
        texts=[Texts.load(Path(file.path)) for file in job.texts] or (None, None),
    )


def _write_report(study: Study, output: Path, threads: int) -> None:
    name = output.relative_to(study.folder).as_posix()
    report, _ = registry.planned(study)[name]
    if report.needs_model:
        from metamargin.runtime import devices

        devices.start("cpu", threads)
    report.write(study, output)
    for path in (output, *map(output.with_suffix, report.companions), *by_products(output)):
        damage.note_size(path)
    if name == "tables.tex":
        shutil.rmtree(Path(study.folder, PARTIAL), ignore_errors=True)  # now out of date
        for model in {job.model for job in study.evaluations if job.head}:
            shutil.rmtree(kept_features(Path(model)), ignore_errors=True)
