"""A study with all of its jobs, and the file through which a job is handed its work."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from metamargin.planning import study_file
from metamargin.planning.datasets import Dataset, Download, ImageSet, Splitting
from metamargin.planning.jobs import ClassTexts, EpisodeFile, Evaluation, Training
from metamargin.planning.measurements import Measurement
from metamargin.planning.study import Study
from metamargin.run import PretrainedWeights
from metamargin.storage.files import FORMAT_VERSIONS, SCRATCH, write_text
from metamargin.storage.naming import digest

#: Each version of the format has a folder, since a plan is read only by the release that wrote it.
PLANS = SCRATCH / f"plans-{FORMAT_VERSIONS['study']}"
#: A job makes the file `path` from the files `inputs`.
Job = (
    Download
    | ImageSet
    | Splitting
    | EpisodeFile
    | PretrainedWeights
    | ClassTexts
    | Training
    | Evaluation
    | Measurement
)


@dataclass
class Plan:
    """A study, and the images of each of its datasets."""

    study: Study
    images: dict[str, list[ImageSet]]

    @cached_property
    def jobs(self) -> dict[str, Job]:
        """The jobs that the study's reports rest on, by their output."""
        study = self.study
        splits = [Splitting(dataset, self.images[name]) for name, dataset in study.datasets.items()]
        sets = [images for split in splits for images in split.image_sets]
        jobs: list[Job] = [*(images.download for images in sets if images.download), *sets]
        jobs += filter(None, (training.run.pretrained for training in study.trainings.values()))
        jobs += [*splits, *study.trainings.values()]
        jobs += filter(None, (training.validation for training in study.trainings.values()))
        for evaluation in study.evaluations:
            jobs += [evaluation.validation, evaluation.test, *evaluation.texts, evaluation]
        jobs += study.measurements
        return {job.path: job for job in jobs}

    def find(self, path: str) -> Job | None:
        """Return the job that makes a file. Any one model or head can be asked for by itself."""
        if path in self.jobs:
            return self.jobs[path]
        if Path(path).match("head-*"):
            return next((x for x in self.study.evaluations if x.head and x.head_file == path), None)
        training = self.study.trainings.get(Path(path).parent.as_posix())
        alone = map(training.only, training.budgets) if training else []
        return next((job for job in alone if path in (job.path, *job.models)), None)

    def rivals(self, training: Training) -> list[Training]:
        """Return the other runs among which validation chooses, in the cells that have this one."""
        groups = ([job.training for job in cell.candidates] for cell in self.study.cells)
        own = (group for group in groups if any(x.folder == training.folder for x in group))
        return [job for group in own for job in group if job.folder != training.folder]

    @cached_property
    def test_files(self) -> dict[Dataset, list[str]]:
        """By dataset, the episodes that its models are scored on, and their classes' texts."""
        paths: dict[Dataset, dict[str, None]] = {}
        for job in self.study.evaluations:
            paths.setdefault(job.training.dataset, {}).update(dict.fromkeys(job.files))
        return {dataset: [*own] for dataset, own in paths.items()}

    @cached_property
    def file(self) -> Path:
        """Where the plan is recorded. A queued job holds to it, whatever is edited meanwhile."""
        images = {name: [*map(asdict, sets)] for name, sets in self.images.items()}
        text = json.dumps({**study_file.to_record(self.study), "images": images})
        path = PLANS / f"{self.study.label}-{digest(text=text)}.json"
        write_text(path, text)
        return path

    @classmethod
    def read(cls, path: Path) -> Self:
        """Open a plan's `file`. It takes no config and no images."""
        record = json.loads(path.read_bytes())
        images = {
            name: [
                ImageSet(
                    **fields | {"download": fields["download"] and Download(**fields["download"])}
                )
                for fields in sets
            ]
            for name, sets in record["images"].items()
        }
        plan = cls(study_file.from_record(record), images)
        plan.file = path
        return plan

    @classmethod
    def recorded(cls) -> Iterator[Self]:
        """Yield this folder's plans, newest first."""
        files = PLANS.glob("*.json")
        return map(cls.read, sorted(files, key=lambda file: -file.stat().st_mtime))
