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
    #: The candidates of every seed, this one included, if they search on the same episodes.
    of_all_seeds: tuple[tuple[Evaluation, ...], ...] = ()
    #: The cell whose chosen values it takes, if its row is `like` another and there is a search.
    leader: "Cell | None" = None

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


def linked(cells: Iterable[Cell]) -> list[Cell]:
    """Give each cell of a search its `of_all_seeds` and its `leader`, from among these cells.

    The seeds of a row must share one `Row` object.
    """
    cells = list(cells)
    seeds: dict[int, list[tuple[Evaluation, ...]]] = {}
    variants: dict[tuple[object, ...], list[Cell]] = {}
    for cell in cells:
        seeds.setdefault(id(cell.row), []).append(cell.candidates)
        variants.setdefault(_place(cell, cell.row.variant), []).append(cell)
    shared = {row: tuple(candidates) for row, candidates in seeds.items()}

    def link(cell: Cell) -> Cell:
        leaders = variants.get(_place(cell, cell.row.like), [])
        if len(leaders) > 1:
            leaders = [leader for leader in leaders if leader.row.backbone == cell.row.backbone]
        leader = link(leaders[0]) if leaders else None
        # Where seeds draw their own validation images, none may see another's.
        of_all_seeds = () if cell.row.protocol.by_image else shared[id(cell.row)]
        return replace(cell, of_all_seeds=of_all_seeds, leader=leader)

    return [link(cell) if cell.points else cell for cell in cells]


def _place(cell: Cell, variant: str | None) -> tuple[object, ...]:
    return cell.dataset, cell.row.method, variant, cell.loss, cell.shot, cell.seed
