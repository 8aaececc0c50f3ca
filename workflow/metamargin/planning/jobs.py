"""The jobs that draw episodes, train a run and evaluate it."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from metamargin.catalogue import MethodInfo, method_info
from metamargin.planning import Plugins
from metamargin.planning.datasets import Dataset
from metamargin.protocols import Protocol
from metamargin.protocols.episodes import FixedEpisodes
from metamargin.run import RUNS, PretrainedWeights, Run, model_file
from metamargin.runtime import machine
from metamargin.storage.naming import digest, slug
from metamargin.wording import count


@dataclass(frozen=True)
class EpisodeFile:
    """Stored episodes, which every method and loss is scored on."""

    dataset: Dataset
    part: str
    protocol: Protocol
    count: int
    #: The dataset whose training and validation classes are left out, if it is another.
    unseen_in: Dataset | None = None

    @classmethod
    def of(cls, dataset: Dataset, part: str, protocol: Protocol, count: int, seed: int) -> Self:
        """Return what a seed is scored on. It is empty if the dataset has no such split."""
        count = 0 if part in dataset.lacks else 1 if protocol.by_image else count
        return cls(dataset, part, protocol.for_seed(seed), count)

    @property
    def path(self) -> str:
        """The file of the episodes."""
        unseen = f"-unseen-{self.unseen_in.key}" if self.unseen_in else ""
        name = f"{self.part}-{self.protocol.key}{unseen}-{self.count}"
        return f"{self.dataset.folder}/{name}.safetensors"

    @property
    def inputs(self) -> list[str]:
        """The splits of its datasets."""
        return [dataset.split for dataset in (self.dataset, self.unseen_in) if dataset]


@dataclass(frozen=True)
class ClassTexts:
    """The job that has an image–text model read the names of a dataset's classes."""

    dataset: Dataset
    backbone: PretrainedWeights

    @property
    def path(self) -> str:
        """The file of their features."""
        dataset = self.dataset
        words = {"prompts": dataset.prompts, "names": dataset.class_names}
        key = digest(data=dataset.key, backbone=self.backbone.name, **words)
        return f"resources/texts/{slug(dataset.name)}-{key}.safetensors"

    @property
    def inputs(self) -> list[str]:
        """The split, and the backbone's download."""
        return [self.dataset.split, self.backbone.path]


@dataclass
class Training:
    """The one job that trains a run, leaving a model file for each budget on its way."""

    dataset: Dataset
    run: Run
    #: None for a run that does not validate.
    validation: EpisodeFile | None
    device: str
    budgets: set[int] = field(default_factory=set)
    #: The weights that it starts from, and the job that trains them if one does.
    start: str | None = None
    source: "Training | None" = None

    @classmethod
    def of(cls, dataset: Dataset, run: Run, device: str) -> Self:
        """Return the job that trains a run, with no budget yet."""
        validation = None
        if run.way and run.shot and run.query and run.validation_episodes:
            protocol = FixedEpisodes(run.way, run.shot, run.query)
            validation = EpisodeFile(dataset, "validation", protocol, run.validation_episodes)
        return cls(dataset, run, validation, device)

    def from_file(self, path: str, sha256: str) -> Self:
        """Return the job whose run starts from a weights file, known by its content."""
        run = replace(self.run, init_from={"sha256": sha256}, origin=f"the file {Path(path).name}")
        return replace(self, run=run, start=path)

    def from_run(self, source: "Training", budget: int) -> Self:
        """Return the job whose run starts from another's model at a budget."""
        info = source.run.info
        origin = f"{info.title} after {count(budget, 'epoch' if info.pretrains else 'update')}"
        run = replace(self.run, init_from={"run": source.run.name, "budget": budget}, origin=origin)
        return replace(self, run=run, start=source.only(budget).models[0], source=source)

    @property
    def lineage(self) -> list["Training"]:
        """Itself, the training that it starts from, the one that that starts from, and so on."""
        return [self, *(self.source.lineage if self.source else [])]

    @cached_property
    def folder(self) -> str:
        """The run's folder."""
        return f"{RUNS}/{slug(self.dataset.name)}/{self.run.name}"

    @property
    def path(self) -> str:
        """Its receipt, named by its budgets."""
        *earlier, last = sorted(self.budgets)
        return f"{self.folder}/trained-{last}{'-' + digest(at=earlier) if earlier else ''}.json"

    @property
    def models(self) -> list[str]:
        """Its model files, by rising budget."""
        return [model_file(Path(self.folder), budget).as_posix() for budget in sorted(self.budgets)]

    def only(self, budget: int) -> Self:
        """Return the job that trains the run to just one of its budgets."""
        job = copy(self)
        job.budgets = {budget}
        return job

    @property
    def threads(self) -> int:
        """Its cores, whatever else is running, since the weights' last digits depend on them."""
        return 1 if self.run.image_size < 48 or (self.gpus and machine.has_gpu()) else 4

    @property
    def gpus(self) -> int:
        """What the job asks a cluster for."""
        return 0 if self.device == "cpu" else 1

    @property
    def inputs(self) -> list[str]:
        """The split, the validation episodes, and any job whose weights it starts from."""
        jobs = (self.validation, self.run.pretrained, self.source)
        return [self.dataset.split, *(job.path for job in jobs if job)]


@dataclass(frozen=True)
class Evaluation:
    """The job that scores one model on stored episodes."""

    training: Training
    budget: int
    validation: EpisodeFile
    test: EpisodeFile
    options: dict[str, Any]
    #: Another method that scores the backbone's features: its "name", and a "plugin"'s text.
    head: dict[str, str] | None = None
    #: Takes the place of the model's own, if its run is named for another.
    test_crop: str | None = None

    @staticmethod
    def head_of(method: str, plugins: Plugins) -> dict[str, str]:
        """Return the `head` that stands for a method, built in or the user's."""
        plugin = plugins.get("method", {}).get(method)
        return {"name": method} | ({"plugin": plugin} if plugin else {})

    @property
    def scorer(self) -> MethodInfo:
        """What the method that labels its queries declares."""
        head = self.head
        return method_info(head["name"], head.get("plugin")) if head else self.training.run.info

    @property
    def texts(self) -> list[ClassTexts]:
        """The class names of its validation and of its test, if its method reads those."""
        backbone = self.training.run.pretrained
        files = (self.validation, self.test) if self.scorer.uses_text else ()
        return [ClassTexts(file.dataset, backbone) for file in files if backbone]

    @property
    def measurement_key(self) -> tuple[str, ...]:
        """A key shared by evaluations that differ only in budget, which one job measures."""
        return self.training.folder, self.test.path, digest(**self._how)

    @property
    def model(self) -> str:
        """The model file that it scores."""
        return model_file(Path(self.training.folder), self.budget).as_posix()

    @property
    def head_file(self) -> str:
        """The model file of its `head`, which names the model that it scores."""
        assert self.head
        # A head that reads names may have had its options chosen on the validation episodes.
        chosen_on = [self.validation.path, self.texts[0].path] if self.texts else None
        key = digest(chosen_on=chosen_on, **self._how)
        name = f"head-{self.budget}-{slug(self.head['name'])}-{key}"
        return f"{self.training.folder}/{name}.safetensors"

    @cached_property
    def path(self) -> str:
        """Its record, named by the episodes and options."""
        key = digest(episodes=self.files, **self._how)
        shot = self.test.protocol.shot
        return f"{self.training.folder}/evaluated-{self.budget}-{shot}shot-{key}.json"

    @property
    def inputs(self) -> list[str]:
        """The splits, and its `files`."""
        splits = [file.dataset.split for file in (self.validation, self.test)]
        return [*dict.fromkeys(splits + self.files)]

    @property
    def files(self) -> list[str]:
        """The paths of its validation and test episodes, and of any class names' features."""
        return [self.validation.path, self.test.path, *(texts.path for texts in self.texts)]

    @property
    def _how(self) -> dict[str, Any]:
        return {"options": self.options, "head": self.head, "test_crop": self.test_crop}
