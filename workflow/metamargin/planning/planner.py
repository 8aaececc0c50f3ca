"""What the workflow asks: which job makes this file, and what does this study need?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from metamargin.datasets import BENCHMARKS
from metamargin.errors import UserError, suggest
from metamargin.planning import (
    Plugins,
    config,
    conflicts,
    datasets,
    idle_keys,
    plugins,
    protocol_checks,
    starts,
)
from metamargin.planning.datasets import Download, ImageSet
from metamargin.planning.earlier_runs import resolve_with_earlier_runs
from metamargin.planning.entries import StudyConfig
from metamargin.planning.plans import Job, Plan
from metamargin.planning.study import Study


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
        self.planned: dict[str, Plan] = {}
        self._bases = [Path(), *(file.parent for file in files), launched_in or Path()]
        self._image_sets: dict[tuple[str, int | None, bool], ImageSet] = {}
        self._found: dict[str, tuple[Plan, Job]] = {}

    def plan(self, name: str) -> Plan:
        """Return the plan of a study in the config."""
        if name not in self.config["studies"]:
            raise UserError(f"There is no study '{name}'. {suggest(name, self.config['studies'])}")
        if name not in self.planned:
            self.planned[name] = self.plan_afresh(name)
        return self.planned[name]

    def study(self, name: str) -> Study:
        """Return a study in the config."""
        return self.plan(name).study

    def jobs(self, study: Study) -> list[Job]:
        """Return the jobs that a study's reports rest on."""
        return list(self.plan(study.name).jobs.values())

    def gigabytes_to_download(self, study: Study) -> float:
        """Sum what is still to be fetched. A deleted download is not, while its store lasts."""
        image_sets = (job for job in self.jobs(study) if isinstance(job, ImageSet))
        downloads = {
            images.download.path: images.download.settings.get("gigabytes", 0)
            for images in image_sets
            if images.download and not Path(images.path).exists()
        }
        return sum(size for path, size in downloads.items() if not Path(path).exists())

    def find(self, path: str) -> tuple[Plan, Job]:
        """Return the job that makes a file, and its plan. A cluster node asks nothing else."""
        if path not in self._found:
            found = ((plan, plan.find(path)) for plan in self._plans_to_search(path))
            self._found[path] = next((plan, job) for plan, job in found if job)
        return self._found[path]

    def _plans_to_search(self, path: str) -> Iterator[Plan]:
        """Yield the plans made so far, then those recorded, then the config's; then give up."""
        yield from list(self.planned.values())
        yield from [plan for plan, _ in self._found.values()][-1:]
        yield from Plan.recorded()
        failure = None
        for name in dict.fromkeys([self.config["study"], *self.config["studies"]]):
            try:
                yield self.plan_afresh(name)
            except UserError as error:  # the file may belong to another study
                failure = failure or error
        raise failure or UserError(f"No study in the config makes {path}. Was it just edited?")

    def plan_afresh(self, name: str, **changes: Any) -> Plan:
        """Plan a study in the config, with any `changes` to its keys, and do not keep the plan."""
        study, known = self.config["studies"][name], self.config["datasets"]
        study = replace(study, keys=study.keys | changes)
        study = replace(study, plugins=self._plugins(study))
        config.refuse(conflicts.in_study(self.config, study), self._files)
        weights_files = starts.weights_files(study, self._bases)
        size = study.keys.get("store_size")
        images, found = {}, {}
        for used in study.datasets_used:
            by_image = study.protocols_on(used)[0].by_image
            images[used] = self._images_of(used, size, by_image)
            # Across domains, the prompts and class names are those of the images that test.
            settings = known[images[used][-1].name] | {"title": used} | known[used]
            found[used] = datasets.dataset(used, settings, images[used], by_image=by_image)
        large = {name: sets[0].store_size for name, sets in images.items() if _full_size(sets[0])}
        study = replace(study, weights_files=weights_files, download_side=large)
        resolved = resolve_with_earlier_runs(study, found)
        config.refuse(
            [*idle_keys.twins(resolved), *protocol_checks.in_study(resolved)], self._files
        )
        return Plan(resolved, images)

    def _images_of(self, name: str, size: int | None, by_image: bool) -> list[ImageSet]:
        """Return the images to train on and, for a cross-domain dataset, those to test on."""
        known = self.config["datasets"]
        sides = [known[name][side] for side in ("train_on", "test_on") if side in known[name]]
        for side in sides or [name]:
            if (side, size, by_image) not in self._image_sets:
                settings = known[side] | ({"store_size": size} if size else {})
                images = datasets.image_set(side, settings, self._bases, by_image=by_image)
                self._image_sets[side, size, by_image] = images
        return [self._image_sets[side, size, by_image] for side in sides or [name]]

    def _plugins(self, study: StudyConfig) -> Plugins:
        """Read each plug-in that a study names."""
        texts: Plugins = {}
        for group, names in config.plugins_used(self.config, study).items():
            for name in names:
                key, kind = f"plugins.{group}.{name}", plugins.KINDS[group]
                entry = self.config["plugins"][group][name]
                texts.setdefault(kind, {})[name] = plugins.read(key, kind, entry, self._bases)
        return texts


def _full_size(images: ImageSet) -> bool:
    """Return whether images are a benchmark's own download, whose size is known beforehand."""
    benchmark = BENCHMARKS.get(images.layout)
    published = benchmark.settings.get("download") if benchmark else None
    if not (published and images.download):
        return False
    return images.download.key == Download(images.name, published).key
