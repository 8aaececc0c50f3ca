"""What the workflow asks: which job makes this file, and what does this study need?"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from metamargin.errors import UserError, suggest
from metamargin.planning import Settings, config, conflicts, datasets, plugins
from metamargin.planning.datasets import Download, EpisodeFile, ImageSet, Splitting
from metamargin.planning.entries import entries, methods_used
from metamargin.planning.jobs import Evaluation, Training
from metamargin.planning.measurements import Measurement
from metamargin.planning.study import Study
from metamargin.run import PretrainedWeights

#: A job makes the file `path` from the files `inputs`, and is told `spec`.
Job = (
    Download
    | ImageSet
    | Splitting
    | EpisodeFile
    | PretrainedWeights
    | Training
    | Evaluation
    | Measurement
)


class Planner:
    """Plans a study when it is first asked for, since that may mean hashing its images."""

    def __init__(
        self,
        overrides: Mapping[str, Any],
        files: Sequence[Path] = (),
        launched_in: Path | None = None,
    ) -> None:
        self.config = config.load(overrides, files)
        self._files = files
        #: The studies that have been asked for.
        self.planned: dict[str, Study] = {}
        self._bases = [Path(), *(file.parent for file in files), launched_in or Path()]
        self._image_sets: dict[tuple[str, int | None], ImageSet] = {}
        self._jobs: dict[str, Job] = {}

    def study(self, name: str) -> Study:
        if name not in self.config["studies"]:
            raise UserError(f"There is no study '{name}'. {suggest(name, self.config['studies'])}")
        if name not in self.planned:
            study = self.planned[name] = self._plan(name)
            jobs = self.jobs(study)
            tests = [job for job in jobs if isinstance(job, EpisodeFile) and job.part == "test"]
            for training in study.trainings.values():
                training.gates = [each.path for each in tests if each.dataset == training.dataset]
                training.void_if_incomplete()
            self._jobs = {job.path: job for job in jobs} | self._jobs
        return self.planned[name]

    def _plan(self, name: str) -> Study:
        config.refuse(conflicts.in_study(self.config, name), self._files)
        settings = self.config["studies"][name]
        settings = settings | {"plugins": self._plugins(settings)}
        names = [*settings["datasets"], settings.get("sweeps", {}).get("dataset")]
        known = self.config["datasets"]
        found = {
            each: datasets.dataset(each, known[each], self._images_of(each, settings))
            for each in filter(None, names)
        }
        return Study(name, settings, found)

    def jobs(self, study: Study) -> list[Job]:
        """The jobs that a study's tables and figures rest on."""
        splits = [
            Splitting(each, self._images_of(name, study.settings))
            for name, each in study.datasets.items()
        ]
        sets = [each for split in splits for each in split.image_sets]
        jobs: list[Job] = [*(each.download for each in sets if each.download), *sets]
        jobs += filter(None, (each.run.pretrained for each in study.trainings.values()))
        jobs += [*splits, *study.trainings.values()]
        for evaluation in study.evaluations:
            jobs += [evaluation.validation, evaluation.test, evaluation]
        jobs += study.measurements
        return list({job.path: job for job in jobs}.values())

    def gigabytes_to_download(self, study: Study) -> float:
        """A download that was deleted is not fetched again while its store lasts."""
        image_sets = (job for job in self.jobs(study) if isinstance(job, ImageSet))
        downloads = {
            each.download.path: each.download.settings.get("gigabytes", 0)
            for each in image_sets
            if each.download and not Path(each.path).exists()
        }
        return sum(size for path, size in downloads.items() if not Path(path).exists())

    def job(self, path: str) -> Job:
        """The job that makes a file. On a cluster node, this is all that Snakemake asks.

        It is looked for in the studies planned so far, then in those that were started, newest
        first, and then in every study of the config.
        """
        if path not in self._jobs:
            self._jobs[path] = self._as_started(path) or self._from_config(path)
        return self._jobs[path]

    def _as_started(self, path: str) -> Job | None:
        """A queued job holds to its study as that was started, whatever is edited meanwhile."""
        records = sorted(
            Path("results").glob("*/study.json"), key=lambda each: -each.stat().st_mtime
        )
        for study in map(Study.read, records):
            for training in study.trainings.values():
                if training.path == path:
                    return training
            for job in study.scorings:
                # Studies that share a run may each have a receipt of their own for it.
                if job.path == path and Path(job.training.path).exists():
                    return job
        return None

    def _from_config(self, path: str) -> Job:
        failure = None
        for name in dict.fromkeys([self.config["study"], *self.config["studies"]]):
            try:
                jobs = {job.path: job for job in self.jobs(self._plan(name))}
            except UserError as error:  # the file may belong to another study
                failure = failure or error
                continue
            if path in jobs:
                self._jobs = jobs | self._jobs
                return jobs[path]
        raise failure or UserError(f"No study in the config makes {path}. Was it just edited?")

    def _images_of(self, name: str, study: Settings) -> list[ImageSet]:
        """The images to train on and, for a cross-domain dataset, those to test on."""
        known, size = self.config["datasets"], study.get("store_size")
        names = [known[name][side] for side in ("train_on", "test_on") if side in known[name]]
        for each in names or [name]:
            if (each, size) not in self._image_sets:
                settings = known[each] | ({"store_size": size} if size else {})
                self._image_sets[each, size] = datasets.image_set(each, settings, self._bases)
        return [self._image_sets[each, size] for each in names or [name]]

    def _plugins(self, study: Settings) -> dict[str, dict[str, str]]:
        """The text of each plug-in that a study names, by kind and name."""
        methods = methods_used(study)
        backbones = [each["backbone"] for each in entries(study, methods).values()]
        used = {"methods": methods, "losses": study["losses"], "backbones": backbones}
        texts: dict[str, dict[str, str]] = {}
        for group, kind in plugins.KINDS.items():
            for name, file in self.config.get("plugins", {}).get(group, {}).items():
                if name in used[group]:
                    key = f"plugins.{group}.{name}"
                    path = datasets.find(key, file, self._bases, "the plug-in's Python file")
                    texts.setdefault(kind, {})[name] = plugins.read(key, kind, path)
        return texts
