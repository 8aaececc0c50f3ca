"""`metamargin retrain`: setting runs aside, so that the workflow trains them anew."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from metamargin.errors import UserError, suggest
from metamargin.planning import study_file
from metamargin.planning.set_aside import REPLACED, set_aside
from metamargin.planning.study import Study
from metamargin.run import title_of
from metamargin.storage.files import is_locked
from metamargin.wording import count


@dataclass(frozen=True)
class Retraining:
    """What `retrain` affects."""

    #: The begun runs that are trained anew.
    folders: list[Path]
    #: The results of methods that need no training, which are only scored anew.
    records: list[Path]
    #: For each other study, those of `folders` that it uses too.
    shared: dict[str, list[Path]]

    @classmethod
    def of(cls, study: Study, methods: Collection[str]) -> Self:
        """Take a study's `methods`, or if none, all; and any study's runs that start from them."""
        heads = [job for job in study.evaluations if job.head and job.head["name"] in methods]
        known = {job.run.method for job in study.trainings.values()}
        known |= {job.head["name"] for job in study.evaluations if job.head}
        if name := min({*methods} - known, default=None):
            advice = suggest(name, sorted(known))
            raise UserError(f"--method: the study '{study.name}' has no method '{name}'. {advice}")
        own = {x.folder for x in study.trainings.values() if x.run.method in (methods or known)}
        others = [other for other in study_file.recorded() if other.name != study.name]
        affected = {
            user.name: [
                Path(folder)
                for folder, job in user.trainings.items()
                if Path(folder).exists() and any(start.folder in own for start in job.lineage)
            ]
            for user in (study, *others)
        }
        return cls(
            list(dict.fromkeys(folder for folders in affected.values() for folder in folders)),
            [path for job in heads if (path := Path(job.path)).exists()],
            {other.name: affected[other.name] for other in others if affected[other.name]},
        )

    def describe(self) -> str:
        """List all that is affected."""
        lines = [f"It would train {count(len(self.folders), 'run')} anew.", *map(str, self.folders)]
        if self.records:
            lines.append(f"It would score {count(len(self.records), 'result')} anew.")
            lines += map(str, self.records)
        for name, folders in self.shared.items():
            lines += [
                f"The study '{name}' would train these anew at its next run:",
                *map(str, folders),
            ]
        return "\n".join(lines)

    def carry_out(self) -> str:
        """Set the runs aside and delete the records, and say so."""
        for folder in self.folders:
            if any(map(is_locked, folder.glob("*.log"))):
                raise UserError(f"{title_of(folder)} is running. Stop its workflow first.")
        for record in self.records:
            record.unlink()
        for folder in self.folders:
            set_aside(folder)
        lines = [f"Moved {count(len(self.folders), 'run')} to {REPLACED.absolute()}."]
        for name, folders in self.shared.items():
            lines.append(f"The study '{name}' uses {len(folders)} of them. Run it again too.")
        return "\n".join(lines)
