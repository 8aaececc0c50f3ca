"""A finished study in a small folder of its own, with no images and no weights.

The folder holds study.json, the records of its evaluations and measurements, and the reports
that those alone can make.
"""

import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from metamargin.errors import UserError
from metamargin.outputs import registry
from metamargin.planning import study_file
from metamargin.planning.study import Study
from metamargin.run import RUNS
from metamargin.storage.files import DamagedFile, atomic, read_record
from metamargin.wording import count

RECORDS = "records"


def export(study: Study, folder: Path) -> None:
    """Copy a finished study to a folder, replacing an earlier export of it and nothing else."""
    if missing := [job.path for job in study.scorings if not Path(job.path).exists()]:
        raise UserError(
            f"The study '{study.name}' still lacks {count(len(missing), 'result')}, such as "
            f"{missing[0]}. Run it to the end first."
        )
    if not _is_free_for(study, folder):
        raise UserError(
            f"{folder} is not empty, and is no export of '{study.name}'. Name a new folder."
        )
    records = _records(study, folder)
    with TemporaryDirectory() as scratch:  # so that a failure leaves an earlier export whole
        fresh = Path(scratch)
        _write_reports(study, fresh)
        (folder / RECORDS).mkdir(parents=True, exist_ok=True)
        for source, copy in records.items():
            _copy(source, copy)
        study_file.write(study, folder / "study.json")
        registry.remove_reports(folder)
        for report in fresh.rglob("*.*"):
            _copy(report, folder / report.relative_to(fresh))
    for pattern in ("*/*/evaluated-*.json", "*/*/measured-*.json"):
        for stale in {*(folder / RECORDS).glob(pattern)} - {*records.values()}:
            stale.unlink()


def rebuild(folder: Path) -> None:
    """Write an export's tables, CSV files and figures again from its records."""
    if not ((folder / "study.json").is_file() and (folder / RECORDS).is_dir()):
        raise UserError(
            f"{folder} has no study.json and {RECORDS}/. Give a folder from `metamargin export`."
        )
    _read(folder / "study.json", "study")
    study = study_file.read(folder / "study.json")
    for copy in _records(study, folder).values():
        _read(copy, "measurement" if copy.match("measured-*") else "evaluation")
    folder = folder.resolve()
    # Reports look for records where the workflow leaves them, so they get such a place.
    with TemporaryDirectory() as scratch, chdir(scratch):
        Path(RUNS).parent.mkdir()
        Path(RUNS).symlink_to(folder / RECORDS)
        _write_reports(study, folder)


def _write_reports(study: Study, folder: Path) -> None:
    for name, (report, _) in registry.planned(study).items():
        if not report.needs_images:
            report.write(study, folder / name)


def _copy(source: Path, target: Path) -> None:
    with atomic(target) as temporary:
        shutil.copyfile(source, temporary)


def _read(path: Path, kind: str) -> dict[str, Any]:
    try:
        return read_record(path, kind)
    except (FileNotFoundError, DamagedFile):
        raise UserError(
            f"{path} is missing or damaged. Restore it, or export the study to a new folder."
        ) from None


def _records(study: Study, folder: Path) -> dict[Path, Path]:
    """The place of each in the export, by its place in the workflow."""
    sources = (Path(job.path) for job in study.scorings)
    return {source: folder / RECORDS / source.relative_to(RUNS) for source in sources}


def _is_free_for(study: Study, folder: Path) -> bool:
    if not (folder / RECORDS).is_dir():
        return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if (folder / "study.json").exists():
        return _read(folder / "study.json", "study")["name"] == study.name
    return [*folder.iterdir()] == [folder / RECORDS]  # an export that was cut short
