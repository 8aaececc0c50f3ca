"""A resolved study: its cells, and the jobs that train, evaluate and measure them."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from metamargin.catalogue import LossInfo, MethodInfo, loss_info, method_info, parts_of
from metamargin.planning import Plugins, Settings
from metamargin.planning.cells import Cell
from metamargin.planning.datasets import Dataset
from metamargin.planning.jobs import Evaluation, Training
from metamargin.planning.measurements import Bounds, Measurement
from metamargin.planning.rows import Row
from metamargin.storage.naming import slug


class Comparison(NamedTuple):
    """What the paired tests compare: the "method", "loss", "backbone" or "variant", with which."""

    by: str
    baseline: str


class Sweeps(NamedTuple):
    """What the figures' curves have in common."""

    dataset: str
    #: The name of a row.
    method: str
    loss: str
    rho: float


@dataclass
class Study:
    """All that jobs, reports and exports know of a study. It needs no config and no images."""

    name: str
    #: The keys that it was resolved from. They are for a reader, and nothing depends on them.
    config: Settings
    datasets: dict[str, Dataset]
    plugins: Plugins
    #: By the run's folder.
    trainings: dict[str, Training]
    measurements: list[Measurement]
    #: Those of the tables.
    cells: list[Cell]
    #: For each of `cells`, its network before training, if the study asks for those.
    untrained: list[Cell]
    #: For each entry of `tests`, the cells' models scored in that way.
    tests: list[list[Cell]]
    #: The points of the accuracy curves, by the key of `sweeps` that varies. May be empty.
    sweep_cells: dict[str, list[Cell]]
    #: The points of the theory figure, by the symbol that varies.
    theory_sweeps: dict[str, list[Cell]]
    sweeps: Sweeps
    #: The row that the sweeps vary, at its smallest shot. None if nothing is swept.
    swept: Row | None
    bounds: Bounds
    #: Empty for the default, which is the two losses.
    compare: list[Comparison]
    #: What follows ± in the tables: "episodes" or "seeds".
    interval: str
    #: Whether to show the verdicts on the papers' claims, if the study says.
    claims: bool | None
    device: str
    #: The datasets on which its runs are named as release 0.1 named them.
    old_names: list[str]

    @property
    def folder(self) -> str:
        """Where its reports go."""
        return f"results/{self.name}"

    @property
    def label(self) -> str:
        """Its name, in a form that is safe in any path or LaTeX label."""
        return slug(self.name)

    @cached_property
    def seeds(self) -> list[int]:
        """The seeds that each row has."""
        return list(dict.fromkeys(cell.seed for cell in self.cells))

    @cached_property
    def losses(self) -> list[str]:
        """The losses of its tables."""
        return list(dict.fromkeys(cell.loss for cell in self.cells))

    @cached_property
    def trains(self) -> bool:
        """Whether any of its runs takes a step."""
        return any(max(job.budgets) for job in self.trainings.values())

    @cached_property
    def rows(self) -> dict[str, Row]:
        """By a row's name, the tables' first row of that name, or else the swept row."""
        rows = [*(cell.row for cell in self.cells), *filter(None, [self.swept])]
        return {row.name: row for row in reversed(rows)}

    def unswept(self, cell: Cell) -> Cell:
        """Return a cell, with the row that it varies if it is a point of a sweep."""
        points = chain(*self.sweep_cells.values(), *self.theory_sweeps.values())
        is_point = any(point.row is cell.row for point in points)
        return replace(cell, row=self.swept) if self.swept and is_point else cell

    def info(self, name: str) -> MethodInfo:
        """Describe a "method" or "method/variant", built in or the user's."""
        if name in self.rows:
            return self.rows[name].info
        return method_info(name, self.plugins.get("method", {}).get(parts_of(name)[0]))

    def shots_of(self, name: str) -> list[int]:
        """Return the shots that the tables have for the rows of a name."""
        return sorted({cell.shot for cell in self.cells if cell.method == name})

    def loss_info(self, loss: str) -> LossInfo:
        """Describe a loss, built in or the user's."""
        return loss_info(loss, self.plugins.get("loss", {}).get(loss))

    def is_plugin(self, kind: str, name: str) -> bool:
        """Return whether a "method", "loss" or "backbone" of this name is the user's own."""
        return name in self.plugins.get(kind, {})

    def measures(self, name: str) -> bool:
        """Return whether the rows of a name get transfer bounds."""
        return name in self.bounds.rows

    def measurement_of(self, evaluation: Evaluation) -> Measurement | None:
        """Return the job that measures an evaluation's model, if there is one."""
        job = self._measurements_by_key.get(evaluation.measurement_key)
        return job if job and evaluation.budget in job.budgets else None

    @cached_property
    def evaluations(self) -> list[Evaluation]:
        """The jobs that score the models of the tables and the sweeps."""
        sweeps = (self.sweep_cells.values(), self.theory_sweeps.values())
        cells = chain(self.cells, self.untrained, *self.tests, *chain(*sweeps))
        return list({job.path: job for cell in cells for job in cell.candidates}.values())

    @property
    def scorings(self) -> list[Evaluation | Measurement]:
        """The jobs whose records all the reports are made from."""
        return [*self.evaluations, *self.measurements]

    @cached_property
    def _measurements_by_key(self) -> dict[tuple[str, ...], Measurement]:
        return {job.key: job for job in self.measurements}
