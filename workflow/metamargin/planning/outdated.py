"""The runs that were trained by other code than today's."""

import shlex
from contextlib import suppress
from pathlib import Path

from metamargin.fingerprint import training_fingerprint
from metamargin.planning.study import Study
from metamargin.run import Run
from metamargin.storage.files import DamagedFile, read_record
from metamargin.wording import count


def runs(study: Study) -> list[Run]:
    """Return the evaluated runs in which other code had a hand."""
    found = {}
    for job in study.evaluations:
        with suppress(FileNotFoundError, DamagedFile):
            training, run = read_record(Path(job.path), "evaluation")["training"], job.training.run
            if any(each["code"] != training_fingerprint(run) for each in training["provenance"]):
                found[job.training.folder] = run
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
