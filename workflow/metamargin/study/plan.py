"""A study's settings, spread out into cells, tables, figures and the runs behind them."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

from metamargin.files import read_record
from metamargin.study.catalogue import LOSSES, METHODS
from metamargin.study.config import Settings
from metamargin.study.datasets import Dataset, EpisodeFile
from metamargin.study.identity import slug
from metamargin.study.runs import Evaluation, Run, Training

#: Where a study's `sweeps` are silent, they are those of the paper's Figure 1.
SWEEP = {"method": "proto_net", "rho": 1.0}
SWEPT_LOSS = "multi_margin"
#: The name of the figure that each sweep gives.
FIGURES = {"train_episodes": "figure1a", "rhos": "figure1b"}
#: The datasets on which the paper published results.
PUBLISHED_DATASETS = ("mini_imagenet", "cub", "mini_to_cub")


@dataclass(frozen=True)
class Cell:
    """One seed's entry in a table or figure. Of several candidates, validation chooses one."""

    dataset: str
    method: str
    loss: str
    shot: int
    seed: int
    candidates: tuple[Evaluation, ...]


@dataclass(frozen=True)
class Exhibit:
    """A table or a figure."""

    name: str
    cells: tuple[Cell, ...]

    @property
    def inputs(self) -> list[str]:
        return evaluation_files(self.cells)


def evaluation_files(cells: Iterable[Cell]) -> list[str]:
    return list(dict.fromkeys(each.path for cell in cells for each in cell.candidates))


class Study:
    def __init__(self, name: str, settings: Settings, datasets: dict[str, Dataset]) -> None:
        self.name, self.settings, self.datasets = name, settings, datasets
        self.folder, self.label = f"results/{name}", slug(name)
        self.trainings: dict[str, Training] = {}
        self.cells = [
            self._cell(dataset, method, loss, shot, seed)
            for dataset, method in product(settings["datasets"], settings["methods"])
            for shot in self.settings_of(method)["shots"]
            for loss, seed in product(settings["losses"], settings["seeds"])
        ]
        self.tables = {table.name: table for table in self._tables()}
        self.figures = {figure.name: figure for figure in self._figures()}

    @classmethod
    def read(cls, path: Path) -> Self:
        record = read_record(path, "study")
        datasets = {name: Dataset(**fields) for name, fields in record["datasets"].items()}
        return cls(record["name"], record["settings"], datasets)

    def record(self) -> dict[str, Any]:
        """All that `read` needs to plan the study again, with no config and no images."""
        datasets = {name: asdict(dataset) for name, dataset in self.datasets.items()}
        return {"name": self.name, "settings": self.settings, "datasets": datasets}

    def settings_of(self, method: str) -> Settings:
        return self.settings | self.settings.get("overrides", {}).get(method, {})

    @property
    def evaluations(self) -> list[Evaluation]:
        cells = self.cells + [cell for figure in self.figures.values() for cell in figure.cells]
        return list({each.path: each for cell in cells for each in cell.candidates}.values())

    @property
    def inputs(self) -> list[str]:
        return evaluation_files(self.cells)

    @property
    def table_files(self) -> list[str]:
        return [f"{self.folder}/tables/{name}.tex" for name in self.tables]

    @property
    def outputs(self) -> list[str]:
        figures = [
            f"{self.folder}/figures/{name}.{kind}"
            for name, kind in product(self.figures, ("pdf", "png", "csv"))
        ]
        files = ("study.json", "summary.csv", "episodes.csv", "tables.tex")
        return [*(f"{self.folder}/{name}" for name in files), *self.table_files, *figures]

    def _tables(self) -> list[Exhibit]:
        """A table per dataset. As in the paper, a cross-domain dataset first gets one of its
        smallest shot alone."""
        groups = []
        for name in self.settings["datasets"]:
            cells = tuple(cell for cell in self.cells if cell.dataset == name)
            shots = {cell.shot for cell in cells}
            if self.datasets[name].cross_domain and len(shots) > 1:
                groups.append(tuple(cell for cell in cells if cell.shot == min(shots)))
            groups.append(cells)
        tables = [Exhibit(f"table{number}", cells) for number, cells in enumerate(groups, 1)]
        published = tuple(cell for cell in self.cells if cell.dataset in PUBLISHED_DATASETS)
        return [*tables, Exhibit("published", published)] if published else tables

    def _figures(self) -> list[Exhibit]:
        sweeps = {**SWEEP, "dataset": self.settings["datasets"][0]}
        sweeps |= self.settings.get("sweeps", {})
        dataset, method = sweeps["dataset"], sweeps["method"]
        points = {
            "train_episodes": [
                {"train_episodes": budget, "rhos": [sweeps["rho"]]}
                for budget in sorted(sweeps.get("train_episodes", []))
            ],
            "rhos": [{"rhos": [rho]} for rho in sorted(sweeps.get("rhos", []))],
        }
        curves = list(product(self.settings_of(method)["shots"], self.settings["seeds"]))
        return [
            Exhibit(
                FIGURES[swept],
                tuple(
                    self._cell(dataset, method, SWEPT_LOSS, shot, seed, **point)
                    for (shot, seed), point in product(curves, points[swept])
                ),
            )
            for swept in FIGURES
            if points[swept]
        ]

    def _cell(
        self, dataset: str, method: str, loss: str, shot: int, seed: int, **changes: Any
    ) -> Cell:
        settings = self.settings_of(method) | changes
        info = METHODS[method]
        shape = (settings["way"], shot, settings["query"])
        data = self.datasets[dataset]
        validation = EpisodeFile(data, "validation", *shape, settings["validation_episodes"])
        test = EpisodeFile(data, "test", *shape, settings["test_episodes"])
        options = dict(settings["options"].get(method, {}))
        evaluation_options = {key: options.pop(key) for key in info.evaluation_options}
        fields = {key: settings[key] for key in ("image_size", "augment", "learning_rate")}
        fields |= {"precision": settings["precision"], "options": options}
        if info.pretrains:
            budget = settings["pretrain_epochs"]
            fields["batch_size"] = settings["pretrain_batch_size"]
        else:
            budget = settings["train_episodes"]
            episodic = ("way", "query", "validate_every", "validation_episodes")
            fields |= {key: settings[key] for key in episodic} | {"shot": shot}

        candidates = []
        for rho in settings["rhos"] if LOSSES[loss].has_rho else [None]:
            run = Run(data.key, method, loss, rho, seed, **fields)
            fresh = Training(data, run, None if info.pretrains else validation, settings["device"])
            training = self.trainings.setdefault(fresh.folder, fresh)
            training.budgets.add(budget)
            candidates.append(Evaluation(training, budget, validation, test, evaluation_options))
        return Cell(dataset, method, loss, shot, seed, tuple(candidates))
