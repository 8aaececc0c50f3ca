"""`metamargin status`: what is done, running, failed and left."""

import socket
from collections import Counter
from pathlib import Path
from typing import get_args

import psutil

from metamargin.planning import outdated
from metamargin.planning.jobs import Training
from metamargin.planning.study import Study
from metamargin.report.progress import State, run_outputs, run_state
from metamargin.run import checkpoint_files, title_of
from metamargin.runtime import failures, workflows
from metamargin.wording import count


def status(study: Study) -> str:
    """Describe a study's runs."""
    outputs, began = run_outputs(study), _workflow_began(study)
    states = {folder: run_state(paths, began) for folder, paths in outputs.items()}
    tally = Counter(states.values())
    summary = ", ".join(f"{tally[state]} {state}" for state in get_args(State))
    lines = [f"The study '{study.name}' has {count(len(states), 'run')}: {summary}."]
    lines += [] if began is None else ["Its workflow is running."]
    for folder, state in states.items():
        training = study.trainings[folder]
        name = title_of(Path(folder))
        if state == "running":
            lines.append(f"running: {name}, {_progress(training)}")
        elif state == "failed":
            lines += [f"failed: {name}: {reason}" for reason in _reasons(outputs[folder])]
        elif state == "left" and checkpoint_files(Path(folder)):
            lines.append(f"stopped: {name}, {_progress(training)}")
    lines += [f"failed: data: {reason}" for reason in _data_failures(study)]
    lines += [failures.FULL_DISK] if failures.is_disk_full(Path()) else []
    return "\n".join(filter(None, [*lines, outdated.note(study)]))


def _workflow_began(study: Study) -> float | None:
    """Return when the study's live workflow started, or 0 if it is on another host."""
    for workflow in workflows.recorded():
        if study.name in workflow.studies and workflow.is_alive():
            is_here = workflow.host == socket.gethostname()
            return psutil.boot_time() + workflow.started if is_here else 0
    return None


def _reasons(outputs: list[Path]) -> list[str]:
    """Return why jobs failed. Each reason ends with the path of its log."""
    return [reason for path in outputs if (reason := failures.reason(path))]


def _progress(training: Training) -> str:
    if Path(training.path).exists():
        return "trained, and not yet scored"
    saved = checkpoint_files(Path(training.folder))
    return f"last saved at step {max(saved):,}" if saved else "not yet saved"


def _data_failures(study: Study) -> list[str]:
    episodes = {Path(part.path) for job in study.evaluations for part in (job.validation, job.test)}
    splits = [Path(dataset.split) for dataset in study.datasets.values()]
    outputs = [*splits, *sorted(episodes)]
    if not all(split.exists() for split in splits):
        outputs += [folder / "complete" for folder in sorted(Path("resources").glob("*/*/"))]
    return list(dict.fromkeys(_reasons(outputs)))
