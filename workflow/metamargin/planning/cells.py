"""A cell: one seed's entry in a table or figure."""

from dataclasses import dataclass
from typing import Any

from metamargin.catalogue import LossInfo, MethodInfo
from metamargin.planning.jobs import Evaluation


@dataclass(frozen=True)
class Cell:
    """One seed's entry in a table or figure. Of several candidates, validation chooses one."""

    dataset: str
    #: A row of the tables: "method" or "method/variant".
    method: str
    loss: str
    shot: int
    seed: int
    candidates: tuple[Evaluation, ...]
    info: MethodInfo
    loss_info: LossInfo
    #: For each candidate, its values of those searched keys that affect it. Empty with no search.
    points: tuple[dict[str, Any], ...] = ()
    #: The candidates of every seed, this one included, if there is a search.
    of_all_seeds: tuple[tuple[Evaluation, ...], ...] = ()
