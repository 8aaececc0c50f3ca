"""A study's settings, spread out into cells, tables, figures and the runs behind them."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import Any, Self

from metamargin.catalogue import (
    SAML,
    SWEPT_LOSS,
    LossInfo,
    MethodInfo,
    loss_info,
    method_info,
    parts_of,
)
from metamargin.planning import Settings
from metamargin.planning.cells import (
    ALWAYS,
    FIGURE_KINDS,
    FIGURES,
    PUBLISHED_DATASETS,
    SAML_TABLES,
    SHEETS,
    Cell,
    Exhibit,
    evaluation_files,
)
from metamargin.planning.datasets import Dataset, EpisodeFile
from metamargin.planning.entries import entries, sweeps_of
from metamargin.planning.jobs import Evaluation, Training
from metamargin.planning.measurements import Measurement
from metamargin.planning.recipes import runs_of
from metamargin.storage.files import read_record
from metamargin.storage.naming import slug


class Study:
    def __init__(self, name: str, settings: Settings, datasets: dict[str, Dataset]) -> None:
        self.name, self.settings, self.datasets = name, settings, datasets
        self.folder, self.label = f"results/{name}", slug(name)
        self.trainings: dict[str, Training] = {}
        self._measurements: dict[tuple[str, ...], Measurement] = {}
        self.sweeps = sweeps_of(settings)
        swept = entries(settings, [self.sweeps["method"]])
        suited = (name for name in swept if self.sweeps["dataset"] in swept[name]["datasets"])
        self.sweeps["method"] = next(suited, next(iter(swept)))
        tabled = entries(settings, settings["methods"])
        self._entries = swept | tabled
        self.cells = [
            self._cell(dataset, method, loss, shot, seed, {})
            for dataset, method in product(settings["datasets"], tabled)
            if dataset in tabled[method]["datasets"]
            for shot in self.settings_of(method)["shots"]
            for loss, seed in product(settings["losses"], settings["seeds"])
        ]
        #: For each of `cells`, its network before training, if the study asks for those.
        asked = settings.get("score_untrained")
        self.untrained = [self._untrained(cell) for cell in self.cells if asked]
        #: The points of the theory figure, by the symbol that varies.
        self.theory_sweeps = self._theory_sweeps()
        self.figures = {figure.name: figure for figure in self._figures()}
        self.tables = {table.name: table for table in self._tables()}
        self.alignments = {each.name: each for each in self._alignments()}

    @classmethod
    def read(cls, path: Path) -> Self:
        record = read_record(path, "study")
        datasets = {name: Dataset(**fields) for name, fields in record["datasets"].items()}
        return cls(record["name"], record["settings"], datasets)

    def record(self) -> dict[str, Any]:
        """All that `read` needs to plan the study again, with no config and no images."""
        datasets = {name: asdict(dataset) for name, dataset in self.datasets.items()}
        return {"name": self.name, "settings": self.settings, "datasets": datasets}

    def differs_from_record(self) -> bool:
        path = Path(self.folder, "study.json")
        return path.exists() and read_record(path, "study") != self.record()

    def settings_of(self, method: str) -> Settings:
        return self._entries[method]

    def info(self, row: str) -> MethodInfo:
        """Describe a "method" or "method/variant", built in or the user's."""
        return method_info(row, self._plugin("method", parts_of(row)[0]))

    def loss_info(self, loss: str) -> LossInfo:
        """Describe a loss, built in or the user's."""
        return loss_info(loss, self._plugin("loss", loss))

    def _plugin(self, kind: str, name: str) -> str | None:
        return self.settings.get("plugins", {}).get(kind, {}).get(name)

    def measures(self, method: str) -> bool:
        """An untrained model has no training tasks, and so nothing to bound."""
        settings, (name, _) = self.settings_of(method), parts_of(method)
        budget = settings[self.info(method).budget_key]
        return budget > 0 and name in settings["bounds"].get("methods", [name])

    def measurement_of(self, evaluation: Evaluation) -> Measurement | None:
        job = self._measurements.get(evaluation.but_for_budget)
        return job if job and evaluation.budget in job.budgets else None

    @property
    def measurements(self) -> list[Measurement]:
        return list(self._measurements.values())

    @property
    def evaluations(self) -> list[Evaluation]:
        drawn = [cell for figure in self.figures.values() for cell in figure.cells]
        cells = self.cells + self.untrained + drawn
        return list({each.path: each for cell in cells for each in cell.candidates}.values())

    @property
    def scorings(self) -> list[Evaluation | Measurement]:
        """The jobs whose records all the reports are made from."""
        return [*self.evaluations, *self.measurements]

    @property
    def inputs(self) -> list[str]:
        return evaluation_files(self.cells)

    @property
    def table_files(self) -> list[str]:
        return [f"{self.folder}/tables/{name}.tex" for name in self.tables]

    @property
    def reports(self) -> list[str]:
        """From the study's folder. Each comes after those that it is made from."""
        return [
            *(f"{name}.csv" for name in SHEETS if name in self.tables),
            *(f"tables/{name}.tex" for name in self.tables),
            *(f"figures/{name}.{kind}" for name in self.figures for kind in FIGURE_KINDS),
            *(f"alignments/{name}.png" for name in self.alignments),
            *ALWAYS,
        ]

    @property
    def outputs(self) -> list[str]:
        return [f"{self.folder}/{name}" for name in ("study.json", *self.reports)]

    def _tables(self) -> list[Exhibit]:
        cells = tuple(self.cells)
        sweeps = [self.figures[name] for name in FIGURES.values() if name in self.figures]
        swept = tuple(cell for figure in sweeps for cell in figure.cells)
        return [
            *self._accuracy_tables(),
            *self._published_tables(),
            *([Exhibit("gains", cells, tuple(self.untrained))] if self.untrained else []),
            Exhibit("comparisons", cells),
            Exhibit("claims", cells, swept),
            Exhibit("bounds", cells, measurements=self._measure(cells, tabled=True)),
        ]

    def _accuracy_tables(self) -> list[Exhibit]:
        """A table per dataset. As in the paper, a cross-domain dataset first gets one of its
        smallest shot alone. Its bold type follows the verdicts on the whole dataset."""
        groups = []
        for name in self.settings["datasets"]:
            if not (cells := tuple(cell for cell in self.cells if cell.dataset == name)):
                continue
            shots = {cell.shot for cell in cells}
            if self.datasets[name].cross_domain and len(shots) > 1:
                groups.append((tuple(cell for cell in cells if cell.shot == min(shots)), cells))
            groups.append((cells, cells))
        return [Exhibit(f"table{number}", *group) for number, group in enumerate(groups, 1)]

    def _published_tables(self) -> list[Exhibit]:
        saml = [cell for cell in self.cells if parts_of(cell.method)[0] == SAML]
        others = [cell for cell in self.cells if parts_of(cell.method)[0] != SAML]
        tables = {"published": [cell for cell in others if cell.dataset in PUBLISHED_DATASETS]}
        for name, dataset in SAML_TABLES.items():
            tables[name] = [cell for cell in saml if cell.dataset == dataset]
        return [Exhibit(name, tuple(cells)) for name, cells in tables.items() if cells]

    def _alignments(self) -> list[Exhibit]:
        """A picture for each dataset. The number keeps apart names that have the same slug."""
        own = [cell for cell in self.cells if cell.info.aligns]
        return [
            Exhibit(f"{number}-{slug(name)}", cells)
            for number, name in enumerate(self.settings["datasets"], 1)
            if (cells := tuple(cell for cell in own if cell.dataset == name))
        ]

    def _figures(self) -> list[Exhibit]:
        shots = self.settings_of(self.sweeps["method"])["shots"]
        figures = [
            Exhibit(name, cells)
            for key, name in FIGURES.items()
            if (cells := self._sweep(key, shots))
        ]
        if points := tuple(cell for cells in self.theory_sweeps.values() for cell in cells):
            figures.append(Exhibit("theory", points, measurements=self._measure(points)))
        if cells := tuple(cell for cell in self.cells if self.measures(cell.method)):
            figures.append(Exhibit("margins", cells, measurements=self._measure(cells)))
        return figures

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
        swept = (self.sweeps["dataset"], self.sweeps["method"], SWEPT_LOSS)
        return tuple(
            self._cell(*swept, shot, seed, {"rhos": [self.sweeps["rho"]], **point})
            for shot, seed, point in product(shots, self.settings["seeds"], points)
        )

    def _measure(self, cells: Iterable[Cell], *, tabled: bool = False) -> tuple[Measurement, ...]:
        """Plan the measuring of every candidate, since any of them might be chosen."""
        jobs = []
        measured = [cell for cell in cells if self.measures(cell.method)]
        for each in (each for cell in measured for each in cell.candidates):
            fresh = Measurement(each.training, each.test, each.options, self.settings["bounds"])
            job = self._measurements.setdefault(each.but_for_budget, fresh)
            job.budgets.add(each.budget)
            if tabled:
                job.tabled.add(each.budget)
            jobs.append(job)
        return tuple(jobs)

    def _untrained(self, cell: Cell) -> Cell:
        """The losses share one, unless the method adapts to each episode by its loss."""
        info = cell.info
        loss = cell.loss if info.adapts else self.settings["losses"][0]
        changes = {info.budget_key: 0}
        shared = self._cell(cell.dataset, cell.method, loss, cell.shot, cell.seed, changes)
        return replace(cell, candidates=shared.candidates)

    def _cell(
        self, dataset: str, method: str, loss: str, shot: int, seed: int, changes: Settings
    ) -> Cell:
        settings = self.settings_of(method) | changes
        info = self.info(method)
        shape = (settings["way"], shot, settings["query"])
        data = self.datasets[dataset]
        validation = EpisodeFile(data, "validation", *shape, settings["validation_episodes"])
        test = EpisodeFile(data, "test", *shape, settings["test_episodes"])
        options = settings["options"]
        evaluation_options = {
            key: options[key] for key in info.evaluation_options if key in options
        }
        budget = settings[info.budget_key]
        candidates = []
        for run in runs_of(settings, data.key, parts_of(method)[0], loss, shot, seed):
            fresh = Training(data, run, None if info.pretrains else validation, settings["device"])
            training = self.trainings.setdefault(fresh.folder, fresh)
            training.budgets.add(budget)
            candidates.append(Evaluation(training, budget, validation, test, evaluation_options))
        return Cell(
            dataset, method, loss, shot, seed, tuple(candidates), info, self.loss_info(loss)
        )
