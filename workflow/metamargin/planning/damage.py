"""Which of the files that a job leaves are missing, damaged or out of date."""

from contextlib import suppress
from pathlib import Path

from metamargin.data import store_check
from metamargin.fingerprint import scoring_fingerprint
from metamargin.planning.datasets import Download, ImageSet, Splitting
from metamargin.planning.jobs import ClassTexts, EpisodeFile, Evaluation, Training
from metamargin.planning.measurements import Measurement
from metamargin.planning.plans import Job
from metamargin.run import CURVE, START, PretrainedWeights
from metamargin.storage.files import SCRATCH, write_text
from metamargin.storage.integrity import is_whole, record_in, weights_digest
from metamargin.storage.naming import digest

#: The format of each kind of job's output. The others' outputs are empty receipts.
FORMATS = {
    Splitting: "split",
    EpisodeFile: "episodes",
    ClassTexts: "backbone",
    Training: "training",
    Evaluation: "evaluation",
    Measurement: "measurement",
}


def is_done(job: Job) -> bool:
    """Say whether a job's output is whole, and so is all that it stands for."""
    path, kind = Path(job.path), FORMATS.get(type(job))
    if isinstance(job, Evaluation) and not _is_current(job):
        return False
    if isinstance(job, Training) and parent_changed(job):
        return False
    return (is_whole(path, kind) if kind else path.exists()) and not faulty_files(job)


def faulty_files(job: Job) -> list[Path]:
    """Return the missing or damaged files among those that a job's receipt stands for."""
    match job:
        case Download():
            sizes = {Path(job.folder, x["name"]): x.get("bytes") for x in job.settings["files"]}
            return [x for x in sizes if not x.exists() or sizes[x] not in (None, x.stat().st_size)]
        case ImageSet() if not store_check.is_whole(Path(job.folder)):
            return [Path(job.folder, store_check.INDEX)]
        case PretrainedWeights() if not is_whole(job.weights, "backbone"):
            return [job.weights]
        case Training():
            models = [path for path in map(Path, job.models) if not is_whole(path, "model")]
            return models or _cut_curve(job)
    return []


def parent_changed(job: Training) -> bool:
    """Say whether a begun run started from other weights than its source has, or will have."""
    if not (job.source and job.start and Path(job.folder, START).exists()):
        return False
    if parent_changed(job.source) or not is_whole(Path(job.start), "model"):
        return True
    return Path(job.folder, START).read_text() != weights_digest(Path(job.start))


def _is_current(job: Evaluation) -> bool:
    """Say whether an evaluation was made by today's code, of the weights that its model has now."""
    run, record = job.training.run, record_in(Path(job.path), "evaluation") or {}
    if "code" not in record:  # it is release 0.1's, and those three may score otherwise now
        return not (job.head or "method" in (run.plugins or {}) or run.pretrained)
    if job.head and not is_whole(Path(job.head_file), "head"):
        return False
    if Path(job.model).exists() and record["weights"] != weights_digest(Path(job.model)):
        return False
    return record["code"] == scoring_fingerprint(run, job.head)


def _cut_curve(job: Training) -> list[Path]:
    path, record = Path(job.folder, CURVE), record_in(Path(job.models[-1]), "model")
    points = path.read_bytes().count(b"\n") - 1 if path.exists() else 0
    return [path] if record and max(points, 0) < len(record["curve"]) else []


def note_size(report: Path) -> None:
    """Remember how long a report was when it was written."""
    write_text(_size_file(report), str(report.stat().st_size))


def is_cut(report: Path) -> bool:
    """Say whether a report is empty, or shorter than it was written."""
    written = 1
    with suppress(OSError, ValueError):
        written = int(_size_file(report).read_text())
    return report.exists() and report.stat().st_size < written


def _size_file(report: Path) -> Path:
    return SCRATCH / "sizes" / digest(path=report.as_posix())
