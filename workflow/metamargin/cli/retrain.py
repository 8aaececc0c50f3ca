"""`metamargin retrain`: setting runs aside, so that the workflow trains them anew."""

import shutil
from collections.abc import Collection
from pathlib import Path

from metamargin.errors import UserError, suggest
from metamargin.planning.study import Study
from metamargin.run import RUNS, title_of
from metamargin.storage.files import is_locked

#: No dataset's folder starts with a dot.
REPLACED = Path(RUNS, ".replaced")


def folders_of(study: Study, methods: Collection[str]) -> list[Path]:
    """Return the folders of a study's started runs: those of `methods`, or if none, all.

    A run that started from one of those is included.
    """
    known = {job.run.method for job in study.trainings.values()}
    if unknown := sorted({*methods} - known):
        name = unknown[0]
        advice = suggest(name, sorted(known))
        raise UserError(f"--method: the study '{study.name}' has no method '{name}'. {advice}")
    return [
        Path(folder)
        for folder, job in study.trainings.items()
        if Path(folder).exists()
        and any(ancestor.run.method in (methods or known) for ancestor in job.lineage)
    ]


def set_aside(folders: Collection[Path]) -> None:
    """Move runs under `REPLACED`, where each takes the place of its own last copy."""
    for folder in folders:
        if any(map(is_locked, folder.glob("*.log"))):
            raise UserError(f"{title_of(folder)} is running. Stop its workflow first.")
    for folder in folders:
        target = REPLACED / folder.relative_to(RUNS)
        shutil.rmtree(target, ignore_errors=True)
        target.parent.mkdir(parents=True, exist_ok=True)
        folder.rename(target)
