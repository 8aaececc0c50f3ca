"""What the reports know about a paper."""

import csv
import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

from metamargin.catalogue import LOSSES, parts_of
from metamargin.datasets import BENCHMARKS
from metamargin.planning import Settings
from metamargin.planning.cells import Cell
from metamargin.planning.rows import Row
from metamargin.planning.study import Study
from metamargin.report.results import Estimate, results_of, value_text

#: Neither paper states these, so no value of them differs from its recipe.
UNSTATED = {"validate_every", "validation_episodes", "precision"}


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
    def recipe(self, row: Row) -> Settings:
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

    def has_budget(self, row: Row) -> bool:
        """Return whether a row trains as long as the paper's did, in updates or in episodes."""
        wanted = self.recipe(row).get(row.info.budget_key)
        return wanted in (row.budget, row.budget * row.info.episodes_per_update)

    def is_tested_by(self, study: Study) -> bool:
        """Return whether a study has the paper's losses, and one of its methods at its budget."""
        rows = (cell.row for cell in study.cells if self.has(study, cell.method))
        return {*self.parts} & {*LOSSES} <= {*study.losses} and any(map(self.has_budget, rows))

    def cells(self, study: Study) -> list[Cell]:
        """Return the cells of its methods on even episodes, but for those in which a user's loss,
        backbone or dataset merely has the name of one of the paper's."""

        def genuine(cell: Cell) -> bool:
            parts = {"loss": cell.loss, "backbone": cell.row.backbone}
            if any(
                name in self.parts and study.is_plugin(kind, name) for kind, name in parts.items()
            ):
                return False
            stores = (facts for result in results_of([cell]) for facts in result.record["data"])
            return cell.dataset not in BENCHMARKS or all(x["layout"] in BENCHMARKS for x in stores)

        even = (cell for cell in study.cells if cell.row.protocol.fixed_shape)
        return [cell for cell in even if self.has(study, cell.method) and genuine(cell)]

    def published(self, study: Study, dataset: str) -> dict[tuple[str, int, str], Estimate]:
        """Return what it gives for a study's cells on a dataset, by row, shot and loss."""
        cells = (cell for cell in self.cells(study) if cell.dataset == dataset)
        return {(x.method, x.shot, x.loss): y for x in cells if (y := self.accuracy(study, x))}

    def differences(self, cells: Iterable[Cell]) -> str:
        """Say how some cells' settings are not the recipe. One that only some have names those."""
        cells = list(cells)
        titles: dict[str, dict[str, None]] = {}
        for cell in cells:
            for difference in self._differences(cell):
                titles.setdefault(difference, {})[cell.info.title] = None
        everyone = len({cell.info.title for cell in cells})
        return "; ".join(
            difference if len(some) == everyone else f"{difference} ({', '.join(some)})"
            for difference, some in titles.items()
        )

    def _differences(self, cell: Cell) -> Iterator[str]:
        own, published = cell.row.settings(), self.recipe(cell.row)
        for result in results_of([cell]):
            own["augment"] = result.crop
        if own["augment"] in ("auto", "resized_crop"):  # the first only until there is a result
            own["augment"] = True
        for key in (key for key in published | own if key not in UNSTATED):
            if key not in published:
                yield f"{key} is {value_text(own[key])}"
            elif own.get(key) != published[key]:
                found = value_text(own[key]) if key in own else "unset"
                yield f"{key} is {found}, not {value_text(published[key])}"
        yield from (f"{key} is searched" for key in cell.row.searched)
        if cell.candidates[0].training.start:
            yield "init_from is set"
