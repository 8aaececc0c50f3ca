"""The runs that were trained by other code than today's."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from metamargin import __version__
from metamargin.fingerprint import training_fingerprint
from metamargin.planning.study import Study
from metamargin.run import Run
from metamargin.storage.integrity import record_in
from metamargin.wording import count


def was_edited(run: Run, provenance: Iterable[Mapping[str, Any]]) -> bool:
    """Say whether this version's code for a run has been edited since it trained part of the run.

    Another version's code differs anyway. What an upgrade corrects, a method's `corrected_in` says.
    """
    own = (entry for entry in provenance if entry["versions"]["metamargin"] == __version__)
    return any(entry["code"] != training_fingerprint(run) for entry in own)


def runs(study: Study) -> list[Run]:
    """Return the evaluated runs whose code has been edited since."""
    found = {}
    for job in study.evaluations:
        record = record_in(Path(job.path), "evaluation")
        if record and was_edited(job.training.run, record["training"]["provenance"]):
            found[job.training.folder] = job.training.run
    return list(found.values())


def note(study: Study) -> str:
    """Say how many there are and how to train them again; or nothing, if there are none."""
    if not (found := runs(study)):
        return ""
    flags = [word for name in dict.fromkeys(x.method for x in found) for word in ("--method", name)]
    return (
        f"{len(found)} of the {count(len(study.trainings), 'run')} of '{study.name}' "
        f"{'was' if len(found) == 1 else 'were'} trained by other code than today's. The results "
        "are kept. To train anew, run this with your usual --configfile:\n"
        f"    {shlex.join(['metamargin', 'retrain', study.name, *flags])}"
    )
