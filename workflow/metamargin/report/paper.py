"""What the reports know about a paper."""

import csv
import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from metamargin.catalogue import LOSSES, parts_of
from metamargin.datasets import BENCHMARKS
from metamargin.planning import Settings
from metamargin.planning.cells import Cell
from metamargin.planning.recipes import departures
from metamargin.planning.study import Study
from metamargin.report.results import Estimate, results_of


class Paper(ABC):
    """A paper's methods, recipe and accuracies. Those never stand in for ours."""

    #: Its name in claims.csv, how a table cites it, and the letter before its claims' numbers.
    key: str
    citation: str
    claim_prefix = ""
    #: The built-in methods that it ran, and its built-in losses and backbones.
    methods: tuple[str, ...]
    parts: tuple[str, ...]
    datasets: tuple[str, ...]

    @abstractmethod
    def recipe(self, study: Study, row: str) -> Settings:
        """Return the published settings of a row. An edit to config.yaml must not change them."""

    @abstractmethod
    def accuracy(self, study: Study, cell: Cell) -> Estimate | None:
        """Return the accuracy that was published for one of `cells(study)`, if any was."""

    def read(self, name: str) -> Any:
        """Return a YAML file in the paper's folder, or the rows of a CSV file there."""
        text = Path(inspect.getfile(type(self))).with_name(name).read_text("utf-8")
        return (
            [*csv.DictReader(text.splitlines())] if name.endswith(".csv") else yaml.safe_load(text)
        )

    def has(self, study: Study, row: str) -> bool:
        """Return whether a row is one of the paper's methods, and no plug-in of the same name."""
        method, _ = parts_of(row)
        return method in self.methods and not study.is_plugin("method", method)

    def has_budget(self, study: Study, row: str) -> bool:
        """Return whether a row trains as long as the paper's did, in updates or in episodes."""
        info = study.info(row)
        budget, wanted = study.settings_of(row)[info.budget_key], self.recipe(study, row)
        return wanted.get(info.budget_key) in (budget, budget * info.episodes_per_update)

    def is_tested_by(self, study: Study) -> bool:
        """Return whether a study has the paper's losses, and one of its methods at its budget."""
        rows = (row for row in {cell.method for cell in study.cells} if self.has(study, row))
        losses = {*self.parts} & {*LOSSES} <= {*study.settings["losses"]}
        return losses and any(self.has_budget(study, row) for row in rows)

    def cells(self, study: Study) -> list[Cell]:
        """Return the cells of its methods, but for those in which a user's loss, backbone or
        dataset merely has the name of one of the paper's."""

        def genuine(cell: Cell) -> bool:
            parts = {"loss": cell.loss, "backbone": study.settings_of(cell.method)["backbone"]}
            if any(
                name in self.parts and study.is_plugin(kind, name) for kind, name in parts.items()
            ):
                return False
            stores = (facts for result in results_of([cell]) for facts in result.record["data"])
            return cell.dataset not in BENCHMARKS or all(x["layout"] in BENCHMARKS for x in stores)

        return [cell for cell in study.cells if self.has(study, cell.method) and genuine(cell)]

    def published(self, study: Study, dataset: str) -> dict[tuple[str, int, str], Estimate]:
        """Return what it gives for a study's cells on a dataset, by row, shot and loss."""
        cells = (cell for cell in self.cells(study) if cell.dataset == dataset)
        return {(x.method, x.shot, x.loss): y for x in cells if (y := self.accuracy(study, x))}

    def differences(self, study: Study, rows: Iterable[str], dataset: str = "") -> str:
        """Say how some rows' settings are not the recipe. One that only some have names those."""
        rows = list(dict.fromkeys(rows))
        titles: dict[str, list[str]] = {}
        for row in rows:
            settings = study.settings_of(row, dataset)
            found = _differences(settings, self.recipe(study, row))
            found += [f"{key} is searched" for key in settings["search"]]
            found += departures(settings, study.info(row))
            if any(x.candidates[0].training.start for x in study.cells if x.method == row):
                found.append("init_from is set")
            for difference in found:
                titles.setdefault(difference, []).append(study.info(row).title)
        return "; ".join(
            difference if len(some) == len(rows) else f"{difference} ({', '.join(some)})"
            for difference, some in titles.items()
        )


def _differences(settings: Settings, recipe: Settings) -> list[str]:
    found = [
        f"{key} is {str(settings.get(key, 'unset')).lower()}, not {str(value).lower()}"
        for key, value in recipe.items()
        if settings.get(key) != value
    ]
    extras = ("train_way", "halve_every", "freeze_backbone", "query_imbalance")
    found += [f"{key} is set" for key in extras if settings.get(key) and key not in recipe]
    found += [] if settings.get("test_crop", True) else ["test_crop is false"]
    return found + [f"{x} is set" for x in ("first_order", "scale") if settings["options"].get(x)]
