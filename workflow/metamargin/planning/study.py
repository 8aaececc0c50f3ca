"""A study's settings, spread out into cells and the runs behind them."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from itertools import chain, product
from pathlib import Path
from typing import Any, Self

from metamargin.catalogue import (
    LossInfo,
    MethodInfo,
    loss_info,
    parts_of,
)
from metamargin.errors import UserError
from metamargin.planning import Settings
from metamargin.planning.cell_maker import CellMaker
from metamargin.planning.cells import Cell
from metamargin.planning.datasets import Dataset
from metamargin.planning.entries import (
    INHERITS_NOTHING,
    entries,
    info_of,
    inherits_anew,
    on_dataset,
    sweeps_of,
    titled_info,
)
from metamargin.planning.jobs import Evaluation
from metamargin.planning.measurements import Measurement
from metamargin.storage.files import read_record
from metamargin.storage.integrity import record_in
from metamargin.storage.naming import slug


class Study:
    """A study's cells, and the jobs that train, evaluate and measure them."""

    def __init__(self, name: str, settings: Settings, datasets: dict[str, Dataset]) -> None:
        self.name, self.settings, self.datasets = name, settings, datasets
        self.folder, self.label = f"results/{name}", slug(name)
        self._measurements: dict[tuple[str, ...], Measurement] = {}
        self.sweeps = sweeps_of(settings)
        swept = entries(settings, [self.sweeps["method"]])
        self.sweeps["loss"] = "multi_margin"  # the loss that has a ρ to sweep
        suited = (name for name in swept if self.sweeps["dataset"] in swept[name]["datasets"])
        self.sweeps["method"] = next(suited, next(iter(swept)))
        rows = entries(settings, settings["methods"])
        self._entries = swept | rows
        self._maker = CellMaker(f"studies.{name}", settings, datasets, rows, self._entries)
        self._cell, self.trainings = self._maker.cell, self._maker.trainings
        self.cells = [
            self._cell(dataset, method, loss, shot, seed, {})
            for dataset, method in product(settings["datasets"], rows)
            if dataset in rows[method]["datasets"]
            for shot in self.settings_of(method)["shots"]
            for loss, seed in product(settings["losses"], settings["seeds"])
        ]
        uses = (x.head or x.training.start for cell in self.cells for x in cell.candidates)
        if settings.get("init_from") and not any(uses):
            raise UserError(f"studies.{name}.init_from: no row but the one that it names uses it.")
        #: For each of `cells`, its network before training, if the study asks for those.
        asked = settings.get("score_untrained")
        self.untrained = [self._untrained(cell) for cell in self.cells if asked]
        #: For each entry of `tests`, the cells' models scored in that way.
        self.tests = [self._maker.tested(self.cells, each) for each in settings.get("tests", [])]
        #: The points of the theory figure, by the symbol that varies.
        self.theory_sweeps = self._theory_sweeps()
        shots = self.settings_of(self.sweeps["method"])["shots"]
        #: The points of the accuracy curves, by the key of `sweeps` that varies. May be empty.
        self.sweep_cells = {key: self._sweep(key, shots) for key in ("train_episodes", "rhos")}
        self._measure(chain(*self.theory_sweeps.values()), reported=False)
        self._measure(self.cells, reported=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Return the study that a study.json records."""
        record = read_record(path, "study")
        datasets = {name: Dataset(**fields) for name, fields in record["datasets"].items()}
        settings = record["settings"]
        if inherits_anew(settings) and not record.get("plugins_inherit"):
            settings = settings | {INHERITS_NOTHING: True}
        return cls(record["name"], settings, datasets)

    def record(self) -> dict[str, Any]:
        """Return all that `read` needs to plan the study again, with no config and no images."""
        datasets = {name: asdict(dataset) for name, dataset in self.datasets.items()}
        mark = {"plugins_inherit": True} if inherits_anew(self.settings) else {}
        return {"name": self.name, "settings": self.settings, "datasets": datasets, **mark}

    def differs_from_record(self) -> bool:
        """Return whether the study's folder records other settings than these."""
        path = Path(self.folder, "study.json")
        return path.exists() and record_in(path, "study") != self.record()

    def settings_of(self, method: str, dataset: str = "") -> Settings:
        """Return the settings of a "method" or "method/variant", on a dataset if one is given."""
        return on_dataset(self._entries[method], dataset)

    def info(self, row: str) -> MethodInfo:
        """Describe a "method" or "method/variant", built in or the user's."""
        return (
            titled_info(row, self._entries[row])
            if row in self._entries
            else info_of(self.settings, row)
        )

    def loss_info(self, loss: str) -> LossInfo:
        """Describe a loss, built in or the user's."""
        return loss_info(loss, self._plugin("loss", loss))

    def is_plugin(self, kind: str, name: str) -> bool:
        """Return whether a "method", "loss" or "backbone" of this name is the user's own."""
        return name in self.settings.get("plugins", {}).get(kind, {})

    def _plugin(self, kind: str, name: str) -> str | None:
        return self.settings.get("plugins", {}).get(kind, {}).get(name)

    def measures(self, method: str) -> bool:
        """Return whether a row gets transfer bounds. An untrained one has no tasks to bound."""
        settings, (name, _) = self.settings_of(method), parts_of(method)
        budget = settings[self.info(method).budget_key]
        if self.info(method).head_only or settings.get("query_imbalance"):
            return False
        return budget > 0 and name in settings["bounds"].get("methods", [name])

    def measurement_of(self, evaluation: Evaluation) -> Measurement | None:
        """Return the job that measures an evaluation's model, if there is one."""
        job = self._measurements.get(evaluation.but_for_budget)
        return job if job and evaluation.budget in job.budgets else None

    @property
    def measurements(self) -> list[Measurement]:
        """Return the jobs that compute the bounds' terms."""
        return list(self._measurements.values())

    @property
    def evaluations(self) -> list[Evaluation]:
        """Return the jobs that score the models of the tables and the sweeps."""
        sweeps = (self.sweep_cells.values(), self.theory_sweeps.values())
        cells = chain(self.cells, self.untrained, *self.tests, *chain(*sweeps))
        return list({each.path: each for cell in cells for each in cell.candidates}.values())

    @property
    def scorings(self) -> list[Evaluation | Measurement]:
        """Return the jobs whose records all the reports are made from."""
        return [*self.evaluations, *self.measurements]

    def _theory_sweeps(self) -> dict[str, tuple[Cell, ...]]:
        """Each varies one thing, from the smallest shot and the sweeps' own ρ."""
        method = self.sweeps["method"]
        if not (self.measures(method) and self.info(method).within_theory):
            return {}
        shots = sorted(self.settings_of(method)["shots"])
        keys = {"n": "train_episodes", "rho": "rhos", "way": "ways"}
        sweeps = {symbol: self._sweep(key, shots[:1]) for symbol, key in keys.items()}
        if any(sweeps.values()) and len(shots) > 1:
            sweeps["m"] = self._curves(shots, [{}])
        return {symbol: sweeps[symbol] for symbol in ("n", "m", "rho", "way") if sweeps.get(symbol)}

    def _sweep(self, key: str, shots: list[int]) -> tuple[Cell, ...]:
        points = [
            {"train_episodes": {key: value}, "rhos": {key: [value]}, "ways": {"way": value}}[key]
            for value in sorted(self.sweeps.get(key, []))
        ]
        return self._curves(shots, points)

    def _curves(self, shots: list[int], points: list[Settings]) -> tuple[Cell, ...]:
        swept = (self.sweeps["dataset"], self.sweeps["method"], self.sweeps["loss"])
        return tuple(
            self._cell(*swept, shot, seed, {"rhos": [self.sweeps["rho"]], **point})
            for shot, seed, point in product(shots, self.settings["seeds"], points)
        )

    def _measure(self, cells: Iterable[Cell], *, reported: bool) -> None:
        """Plan a measurement of every candidate, since any of them might be chosen."""
        measured = [cell for cell in cells if self.measures(cell.method)]
        for each in (each for cell in measured for each in cell.candidates):
            fresh = Measurement(each.training, each.test, each.options, self.settings["bounds"])
            job = self._measurements.setdefault(each.but_for_budget, fresh)
            job.budgets.add(each.budget)
            if reported:
                job.reported.add(each.budget)

    def _untrained(self, cell: Cell) -> Cell:
        """The losses share one, unless the method adapts by its loss or starts from a run."""
        info, source = cell.info, cell.candidates[0].training.source
        loss = cell.loss if info.adapts or source else self.settings["losses"][0]
        changes = {info.budget_key: 0} | ({"train_episodes": 0} if info.head_only else {})
        shared = self._cell(cell.dataset, cell.method, loss, cell.shot, cell.seed, changes)
        return replace(shared, loss=cell.loss, loss_info=cell.loss_info)
