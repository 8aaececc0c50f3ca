"""What the workflow asks: which job makes this file, and what does this study need?"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from metamargin.errors import UserError, suggest
from metamargin.study import config, datasets
from metamargin.study.datasets import Dataset, Download, EpisodeFile, ImageSet, Split
from metamargin.study.measurements import Measurement
from metamargin.study.plan import Study
from metamargin.study.runs import Evaluation, Training

#: A job makes the file `path` from the files `inputs`, and is told `spec`.
Job = Download | ImageSet | Split | EpisodeFile | Training | Evaluation | Measurement


class Planner:
    """Plans a study when it is first asked for, since that may mean hashing its images."""

    def __init__(
        self,
        overrides: Mapping[str, Any],
        files: Sequence[Path] = (),
        launched_in: Path | None = None,
    ) -> None:
        self.config = config.load(overrides, files)
        self.planned: dict[str, Study] = {}
        self._bases = [Path(), *(file.parent for file in files), launched_in or Path()]
        self._image_sets: dict[str, ImageSet] = {}
        self._jobs: dict[str, Job] = {}

    def study(self, name: str) -> Study:
        if name not in self.config["studies"]:
            raise UserError(f"There is no study '{name}'. {suggest(name, self.config['studies'])}")
        if name not in self.planned:
            settings = self.config["studies"][name]
            names = [*settings["datasets"], settings.get("sweeps", {}).get("dataset")]
            study = Study(name, settings, {each: self._dataset(each) for each in names if each})
            for job in self.jobs(study):
                self._jobs.setdefault(job.path, job)
            self.planned[name] = study
        return self.planned[name]

    def jobs(self, study: Study) -> list[Job]:
        """The jobs that a study's tables and figures rest on."""
        splits = [Split(each, self._images_of(name)) for name, each in study.datasets.items()]
        sets = [each for split in splits for each in split.image_sets]
        jobs: list[Job] = [*(each.download for each in sets if each.download), *sets]
        jobs += [*splits, *study.trainings.values()]
        for evaluation in study.evaluations:
            jobs += [evaluation.validation, evaluation.test, evaluation]
        jobs += study.measurements
        return list({job.path: job for job in jobs}.values())

    def job(self, path: str) -> Job:
        """The job that makes a file. On a cluster node, this is all that Snakemake asks."""
        failure = None
        for name in (self.config["study"], *self.config["studies"]):
            if path in self._jobs:
                break
            try:
                self.study(name)
            except UserError as error:  # the file may belong to another study
                failure = failure or error
        if path not in self._jobs:
            raise failure or UserError(f"No study in the config makes {path}.")
        return self._jobs[path]

    def _images_of(self, name: str) -> list[ImageSet]:
        """The images to train on and, for a cross-domain dataset, those to test on."""
        known = self.config["datasets"]
        names = [known[name][side] for side in ("train_on", "test_on") if side in known[name]]
        for each in names or [name]:
            if each not in self._image_sets:
                self._image_sets[each] = datasets.image_set(each, known[each], self._bases)
        return [self._image_sets[each] for each in names or [name]]

    def _dataset(self, name: str) -> Dataset:
        return datasets.dataset(name, self.config["datasets"][name], self._images_of(name))
