"""`metamargin status`: what is done, running, failed and left."""

from collections import Counter
from pathlib import Path

from metamargin.planning import outdated
from metamargin.planning.jobs import Training
from metamargin.planning.study import Study
from metamargin.run import checkpoint_files, title_of
from metamargin.runtime import workflows
from metamargin.storage.files import failure_note, is_locked, log_file
from metamargin.wording import count

STATES = ("done", "running", "failed", "left")


def status(study: Study) -> str:
    """Describe a study's runs. One is done once it is trained, evaluated and measured."""
    outputs = {folder: [Path(training.path)] for folder, training in study.trainings.items()}
    for job in study.scorings:
        outputs[job.training.folder].append(Path(job.path))
    alive = any(study.name in each.studies and each.is_alive() for each in workflows.recorded())
    states = {folder: _state(paths, alive) for folder, paths in outputs.items()}
    tally = Counter(states.values())
    summary = ", ".join(f"{tally[state]} {state}" for state in STATES)
    lines = [f"The study '{study.name}' has {count(len(states), 'run')}: {summary}."]
    lines += ["Its workflow is running."] if alive else []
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
    return "\n".join(filter(None, [*lines, outdated.note(study)]))


def _state(outputs: list[Path], workflow_is_alive: bool) -> str:
    missing = [path for path in outputs if not path.exists()]
    if missing in ([], outputs[:1]):  # another study may have trained it
        return "done"
    if any(is_locked(log_file(path)) for path in missing):
        return "running"
    if _reasons(missing):
        return "failed"
    started = outputs[0].exists() or checkpoint_files(outputs[0].parent)
    return "running" if workflow_is_alive and started else "left"  # it may be between two jobs


def _reasons(outputs: list[Path]) -> list[str]:
    """Each ends with the path of its log."""
    notes = [failure_note(path) for path in outputs]
    return [note.read_text("utf-8").strip() for note in notes if note.exists()]


def _progress(training: Training) -> str:
    if Path(training.path).exists():
        return "trained, and not yet scored"
    saved = checkpoint_files(Path(training.folder))
    return f"last saved at step {max(saved):,}" if saved else "not yet saved"


def _data_failures(study: Study) -> list[str]:
    episodes = {
        Path(part.path) for each in study.evaluations for part in (each.validation, each.test)
    }
    splits = [Path(dataset.split) for dataset in study.datasets.values()]
    outputs = [*splits, *sorted(episodes)]
    if not all(split.exists() for split in splits):
        outputs += [folder / "complete" for folder in sorted(Path("resources").glob("*/*/"))]
    return list(dict.fromkeys(_reasons(outputs)))
