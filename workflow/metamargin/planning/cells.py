"""A cell: one seed's entry in a table or figure."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from metamargin.catalogue import LossInfo, MethodInfo
from metamargin.planning.jobs import Evaluation
from metamargin.planning.rows import Row
from metamargin.planning.search import Point


@dataclass(frozen=True)
class Cell:
    """One seed's entry in a table or figure. Of several candidates, validation chooses one."""

    row: Row
    seed: int
    candidates: tuple[Evaluation, ...]
    #: For each candidate, its values of those searched keys that affect it. Empty with no search.
    points: tuple[Point, ...] = ()
    #: The candidates of every seed, this one included, if there is a search.
    of_all_seeds: tuple[tuple[Evaluation, ...], ...] = ()

    @property
    def dataset(self) -> str:
        """The name of its dataset."""
        return self.row.dataset

    @property
    def method(self) -> str:
        """The name of its row: "method" or "method/variant"."""
        return self.row.name

    @property
    def loss(self) -> str:
        """The name of its loss."""
        return self.row.loss

    @property
    def shot(self) -> int:
        """The examples of each class in its tasks."""
        return self.row.protocol.shot

    @property
    def info(self) -> MethodInfo:
        """What its method declares."""
        return self.row.info

    @property
    def loss_info(self) -> LossInfo:
        """What its loss declares."""
        return self.row.loss_info


def with_all_seeds(cells: Iterable[Cell]) -> list[Cell]:
    """Give each cell of a search the candidates of all the cells that share its `row` object."""
    cells = list(cells)
    seeds: dict[int, list[tuple[Evaluation, ...]]] = {}
    for cell in cells:
        seeds.setdefault(id(cell.row), []).append(cell.candidates)
    shared = {row: tuple(candidates) for row, candidates in seeds.items()}
    return [replace(x, of_all_seeds=shared[id(x.row)]) if x.points else x for x in cells]
