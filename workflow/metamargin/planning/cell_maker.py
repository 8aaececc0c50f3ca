"""From a row's settings to the jobs of one cell: what trains, from what, and how it is scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from metamargin.catalogue import PRETRAINED, loss_info, parts_of
from metamargin.errors import UserError
from metamargin.planning import Settings, search, starts
from metamargin.planning.cells import Cell
from metamargin.planning.datasets import Dataset
from metamargin.planning.entries import info_of, on_dataset, pretraining_row, titled_info
from metamargin.planning.jobs import EpisodeFile, Evaluation, Training
from metamargin.planning.recipes import runs_of, validation_shape
from metamargin.planning.search import Point


class Slot(NamedTuple):
    """What tells a row's runs apart."""

    dataset: str
    loss: str
    shot: int
    seed: int
    point: Point


@dataclass
class CellMaker:
    """Makes a study's cells. Those that need the same run get the same job, in `trainings`."""

    #: The study's key in the config, for messages.
    key: str
    study: Settings
    datasets: Mapping[str, Dataset]
    #: The rows that `init_from` may name, and all rows.
    reported: Mapping[str, Settings]
    rows: Mapping[str, Settings]
    trainings: dict[str, Training] = field(default_factory=dict)

    def cell(
        self, dataset: str, row: str, loss: str, shot: int, seed: int, changes: Settings
    ) -> Cell:
        """Return a cell, with `changes` to its row's settings. No key of those is searched."""
        settings, info = self.rows[row], titled_info(row, self.rows[row])
        source = parts_of(settings.get("init_from") or info.starts_from)[0]
        names = (
            settings["method"],
            settings["backbone"],
            loss,
            source,
            settings.get("init_loss", ""),
        )
        fixed = {*changes, "rho" if "rhos" in changes else ""}
        keys = {k: v for k, v in search.concerning(settings, names).items() if k not in fixed}

        def candidates(seed: int) -> dict[str, tuple[Evaluation, Point]]:
            found: dict[str, tuple[Evaluation, Point]] = {}
            for point in search.points(keys):
                for job in self._evaluations(row, Slot(dataset, loss, shot, seed, point), changes):
                    _, earlier = found.get(job.path, (job, point))
                    found[job.path] = job, {k: v for k, v in earlier.items() if v == point[k]}
            return found

        jobs, points = zip(*candidates(seed).values(), strict=True)
        plugin = self.study.get("plugins", {}).get("loss", {}).get(loss)
        cell = Cell(dataset, row, loss, shot, seed, jobs, info, loss_info(loss, plugin))
        if not any(points):
            return cell
        every = (tuple(job for job, _ in candidates(x).values()) for x in self.study["seeds"])
        return replace(cell, points=points, of_all_seeds=tuple(every))

    def tested(self, cells: Sequence[Cell], test: Settings) -> list[Cell]:
        """Return the cells as an entry of `tests` scores them, but for those that it cannot."""
        shape: Settings = {key: test[key] for key in ("way", "shot", "query") if key in test}
        shape |= {"dataset": self.datasets[test["dataset"]]} if "dataset" in test else {}
        head = self._head(test["method"]) if "method" in test else None

        def again(jobs: Sequence[Evaluation]) -> tuple[Evaluation, ...]:
            own = self.study["options"].get(test.get("method"), {})
            other: dict[str, Any] = {"head": head, "options": own} if head else {}
            return tuple(replace(x, test=replace(x.test, **shape), **other) for x in jobs)

        return [
            replace(x, candidates=again(x.candidates), of_all_seeds=(*map(again, x.of_all_seeds),))
            for x in cells
            if not (x.info.fixed_way and test.get("way", self.study["way"]) != self.study["way"])
            and not (head and (x.info.adapts_backbone or x.info.head_only))
        ]

    def _evaluations(self, row: str, slot: Slot, changes: Settings) -> list[Evaluation]:
        settings = _at(self.rows[row], slot) | changes
        info, data = info_of(settings, row), self.datasets[slot.dataset]
        if info.head_only:
            source, theirs, loss, shot = self._source(row, settings, slot)
            theirs |= {key: x for key, x in changes.items() if key != "way"}
            trainings = self._trainings(source, theirs, slot._replace(loss=loss, shot=shot), (row,))
            budget, head = (
                theirs[info_of(theirs, source).budget_key],
                self._head(settings["method"]),
            )
            if trainings[0].run.info.adapts_backbone:
                raise UserError(
                    f"{self.key}.init_from: {source} changes its backbone in each episode, so it "
                    f"has no features for {row} to score. Name another row."
                )
            options = settings["options"]
        else:
            trainings, budget = self._trainings(row, settings, slot), settings[info.budget_key]
            given, head = settings["options"], None
            options = {key: given[key] for key in info.evaluation_options if key in given}

        def episodes(part: str, **shape: int) -> EpisodeFile:
            count, imbalance = settings[f"{part}_episodes"], settings.get("query_imbalance")
            return EpisodeFile(data, part, **shape, count=count, imbalance=imbalance)

        validation = episodes("validation", **validation_shape(settings, slot.shot))
        test = episodes("test", way=settings["way"], shot=slot.shot, query=settings["query"])
        return [Evaluation(each, budget, validation, test, options, head) for each in trainings]

    def _head(self, method: str) -> dict[str, str]:
        plugin = self.study.get("plugins", {}).get("method", {}).get(method)
        return {"name": method} | ({"plugin": plugin} if plugin else {})

    def _trainings(
        self, row: str, settings: Settings, slot: Slot, heirs: tuple[str, ...] = ()
    ) -> list[Training]:
        """Plan a row's runs, and those that they start from. `heirs` are rows that start here."""
        data, info, found = self.datasets[slot.dataset], info_of(settings, row), []
        pretrained = settings["backbone"].startswith(PRETRAINED)
        implied = info.starts_from and "init_from" not in settings and not pretrained
        for run in runs_of(settings, data.key, parts_of(row)[0], slot.loss, slot.shot, slot.seed):
            job = Training.of(data, run, settings["device"])
            if file := settings.get("weights_files", {}).get(settings.get("init_from")):
                job = job.from_file(**file)
            elif settings.get("init_from") or implied:
                job = self._started(job, row, settings, slot, heirs)
            found.append(self.trainings.setdefault(job.folder, job))
            found[-1].budgets.add(settings[info.budget_key])
        return found

    def _started(
        self, job: Training, row: str, settings: Settings, slot: Slot, heirs: tuple[str, ...]
    ) -> Training:
        source, theirs, loss, shot = self._source(row, settings, slot)
        if (source, loss) == (row, slot.loss):
            if "init_loss" in settings or settings["init_from"] == self.study.get("init_from"):
                return job  # the key was meant for the other runs that it covers
            raise UserError(
                f"{self.key}.init_from: {row} would start from itself. Name another row."
            )
        if source in heirs and source != row:
            raise UserError(f"{self.key}.init_from: {row} and {source} start from each other.")
        if loss_info(loss, theirs.get("plugins", {}).get("loss", {}).get(loss)).has_rho:
            theirs |= {"rhos": [starts.source_rho(self.key, source, theirs, job.run.rho)]}
        own = slot._replace(loss=loss, shot=shot)
        (first,) = self._trainings(source, theirs, own, (*heirs, row))
        return job.from_run(first, theirs[info_of(theirs, source).budget_key])

    def _source(self, row: str, settings: Settings, slot: Slot) -> tuple[str, Settings, str, int]:
        """Return the name, settings, loss and shot of what a row starts from, or scores."""
        name, loss = settings.get("init_from"), settings.get("init_loss", slot.loss)
        if name and name not in settings.get("weights_files", {}):
            source = starts.source_row(self.key, self.reported, row, settings, slot.dataset)
            theirs = self.reported[source]
        else:
            info = info_of(settings, row)
            source, theirs = info.starts_from, pretraining_row(self.study, settings, info)
        if info_of(theirs, source).head_only:
            raise UserError(f"{self.key}.init_from: {source} trains no weights. Name another row.")
        for key in search.concerning(theirs, (theirs["method"], theirs["backbone"], loss)):
            if key not in settings["search"]:
                raise UserError(
                    f"{self.key}.search.{key}: {row} takes the weights of {source}, so search "
                    "this key for both, or give it one value."
                )
        shot = starts.source_shot(self.key, source, theirs, slot.shot)
        return source, _at(theirs, slot), loss, shot


def _at(row: Settings, slot: Slot) -> Settings:
    return search.at(on_dataset(row, slot.dataset), slot.point)
