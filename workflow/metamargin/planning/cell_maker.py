"""From an entry of the config to the jobs of its cells: what trains, from what, and its scoring."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from packaging.version import Version

from metamargin.catalogue import PRETRAINED, TIMM, loss_info, parts_of
from metamargin.errors import UserError
from metamargin.planning import Settings, search, starts
from metamargin.planning.cells import Cell, linked
from metamargin.planning.datasets import Dataset
from metamargin.planning.entries import Entry, StudyConfig
from metamargin.planning.jobs import EpisodeFile, Evaluation, Training
from metamargin.planning.recipes import SHAPE
from metamargin.planning.rows import Row
from metamargin.planning.search import Point
from metamargin.protocols import PROTOCOLS


class Slot(NamedTuple):
    """What tells an entry's runs apart."""

    dataset: str
    loss: str
    shot: int
    seed: int
    point: Point


@dataclass
class CellMaker:
    """Makes a study's cells. Those that need the same run get the same job, in `trainings`."""

    study: StudyConfig
    datasets: Mapping[str, Dataset]
    #: The entries of the tables, which `init_from` may name.
    reported: Mapping[str, Entry]
    trainings: dict[str, Training] = field(default_factory=dict)

    def cells(
        self, entry: Entry, dataset: str, loss: str, shot: int, changes: Settings
    ) -> list[Cell]:
        """Return a cell for each seed, with `changes` to the entry. No changed key is searched."""
        source = parts_of(entry.get("init_from") or entry.info.starts_from)[0]
        owners = (entry.method, entry.backbone, loss, source, entry.get("init_loss"))
        fixed = {"rho" if key == "rhos" else key for key in changes}
        searched = search.concerning(entry.searched, owners)
        grid = search.points({key: searched[key] for key in searched if key not in fixed})
        row, cells = Row.of(entry.changed(changes), dataset, loss, shot), []
        for seed in self.study.keys["seeds"]:
            found: dict[str, tuple[Evaluation, Point]] = {}
            for point in grid:
                for job in self._evaluations(
                    entry, Slot(dataset, loss, shot, seed, point), changes
                ):
                    # Where several points give one job, the keys in which they differ are dropped.
                    _, earlier = found.get(job.path, (job, point))
                    found[job.path] = job, {k: v for k, v in earlier.items() if v == point[k]}
            jobs, points = zip(*found.values(), strict=True)
            cells.append(Cell(row, seed, jobs, points if any(points) else ()))
        # A row inherits the corrections of the runs that it scores or starts from.
        runs = (job.run for first in cells[0].candidates for job in first.training.lineage)
        versions = [self.study.info(run.method).corrected_in for run in runs]
        row = replace(row, corrected_in=max(filter(None, versions), key=Version, default=""))
        return linked(replace(cell, row=row) for cell in cells)

    def tested(self, cells: Sequence[Cell], test: Settings) -> list[Cell]:
        """Return the cells as an entry of `tests` scores them, but for those that it cannot."""
        shape, head = {key: test[key] for key in SHAPE if key in test}, test.get("method")
        scoring: dict[str, Any] = {}
        if head:
            scoring["head"] = Evaluation.head_of(head, self.study.plugins)
            scoring["options"] = self.study.keys["options"].get(head, {})

        kind = PROTOCOLS[(self.study.keys | test)["protocol"]]

        def retested(cell: Cell, job: Evaluation) -> Evaluation:
            dataset = self.datasets[test["dataset"]] if "dataset" in test else job.test.dataset
            own = job.test.protocol
            imbalance = test.get("query_imbalance", own.imbalance) if kind.fixed_shape else None
            protocol = replace(kind(own.way, own.shot, own.query, imbalance), **shape)
            file = EpisodeFile.of(dataset, "test", protocol, cell.row.test_episodes, cell.seed)
            if dataset != job.training.dataset and not test.get("seen_classes"):
                file = replace(file, unseen_in=job.training.dataset)
            return replace(job, test=file, **scoring)

        other_way = not kind.fixed_shape or shape.get("way") not in (None, self.study.keys["way"])
        return linked(
            replace(cell, candidates=tuple(retested(cell, job) for job in cell.candidates))
            for cell in cells
            if not (other_way and cell.info.fixed_way)
            and not (head and (cell.info.adapts_backbone or cell.info.head_only))
        )

    def _evaluations(self, entry: Entry, slot: Slot, changes: Settings) -> list[Evaluation]:
        entry = entry.at(slot.point).changed(changes)
        row, info = Row.of(entry, slot.dataset, slot.loss, slot.shot), entry.info
        options, budget, head = row.options["method"], row.budget, None
        data, seed = self.datasets[slot.dataset], slot.seed
        if info.head_only:
            source, source_slot = self._source(entry, slot)
            if not data.trains:  # then ρ changes no weight, and the seed no pretrained one
                source = source.changed({"rhos": [min(source.get("rhos"))]})
                if source.backbone.startswith(PRETRAINED):
                    source_slot = source_slot._replace(seed=0)
            source = source.changed({key: changes[key] for key in changes if key != "way"})
            if source.info.adapts_backbone:
                raise UserError(
                    f"{self.study.key}.init_from: {source.name} changes its backbone in each "
                    f"episode, so it has no features for {entry.name} to score. Name another row."
                )
            trainings = self._trainings(source, source_slot, (entry.name,))
            renamed = self._name_overrides(source, Row.of(source, *source_slot[:3]))
            budget = source.get(source.info.budget_key)
            head = Evaluation.head_of(entry.method, self.study.plugins)
        else:
            trainings, renamed = self._trainings(entry, slot), self._name_overrides(entry, row)
            options = {key: options[key] for key in info.evaluation_options if key in options}
        validation = EpisodeFile.of(
            data, "validation", row.validation, row.validation_episodes, seed
        )
        test = EpisodeFile.of(data, "test", row.protocol, row.test_episodes, seed)
        crop = "backbone" if "test_crop" in renamed else None
        return [Evaluation(job, budget, validation, test, options, head, crop) for job in trainings]

    def _trainings(
        self, entry: Entry, slot: Slot, descendants: tuple[str, ...] = ()
    ) -> list[Training]:
        """Plan an entry's runs, and those that they start from."""
        data, info, found = self.datasets[slot.dataset], entry.info, []
        row = Row.of(entry, slot.dataset, slot.loss, slot.shot)
        name_overrides = self._name_overrides(entry, row)
        given = "init_from" in self.study.keys | entry.changes  # if only as null
        implied = info.starts_from and not (given or entry.backbone.startswith(PRETRAINED))
        for rho in row.rhos:
            run = row.run(data.key, slot.seed, rho, [*info.evaluation_options])
            run = replace(run, name_overrides=name_overrides) if name_overrides else run
            if not data.trains or ("validation" in data.lacks and not row.budget):
                run = replace(run, validation_episodes=None)
            job = Training.of(data, run, entry.get("device"))
            if file := self.study.weights_files.get(entry.get("init_from")):
                job = job.from_file(**file)
            elif entry.get("init_from") or implied:
                job = self._started(job, entry, slot, descendants)
            found.append(self.trainings.setdefault(job.folder, job))
            found[-1].budgets.add(row.budget)
        return found

    def _name_overrides(self, entry: Entry, row: Row) -> dict[str, Any]:
        """Return the values that take the place of a row's own in the names of its runs."""
        texts = {kind: self.study.earlier_texts.get(x, x) for kind, x in row.plugins.items()}
        found: dict[str, Any] = {} if texts == row.plugins else {"plugins": texts}
        by_default = row.recipe.test_crop == "backbone" and "test_crop" not in entry.keys(
            row.dataset
        )
        if by_default and row.backbone.startswith(TIMM) and row.dataset in self.study.old_names:
            found["test_crop"] = None
        return found

    def _started(
        self, job: Training, entry: Entry, slot: Slot, descendants: tuple[str, ...]
    ) -> Training:
        """Return the job as it is when it starts from the run of another entry."""
        (source, source_slot), key = self._source(entry, slot), self.study.key
        loss = source_slot.loss
        if (source.name, loss) == (entry.name, slot.loss):
            if entry.get("init_loss") or entry.get("init_from") == self.study.keys.get("init_from"):
                return job  # the key was meant for the other runs that it covers
            raise UserError(
                f"{key}.init_from: {entry.name} would start from itself. Name another row."
            )
        if source.name in descendants and source.name != entry.name:
            raise UserError(
                f"{key}.init_from: {entry.name} and {source.name} start from each other."
            )
        if loss_info(loss, self.study.plugin("loss", loss)).has_rho:
            source = source.changed({"rhos": [starts.source_rho(source, job.run.rho)]})
        (first,) = self._trainings(source, source_slot, (*descendants, entry.name))
        return job.from_run(first, source.get(source.info.budget_key))

    def _source(self, entry: Entry, slot: Slot) -> tuple[Entry, Slot]:
        """Return the entry that another starts from, or scores, and which of its runs."""
        name, loss = entry.get("init_from"), entry.get("init_loss") or slot.loss
        if name and name not in self.study.weights_files:
            source = starts.source_entry(self.reported, entry, slot.dataset)
        else:
            source = entry.pretraining()
        if source.info.head_only:
            raise UserError(
                f"{self.study.key}.init_from: {source.name} trains no weights. Name another row."
            )
        for key in search.concerning(source.searched, (source.method, source.backbone, loss)):
            if key not in entry.searched:
                raise UserError(
                    f"{self.study.key}.search.{key}: {entry.name} takes the weights of "
                    f"{source.name}, so search this key for both, or give it one value."
                )
        shot = starts.source_shot(source, slot.shot)
        return source.at(slot.point), slot._replace(loss=loss, shot=shot)
