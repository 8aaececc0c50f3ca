"""What a claim is judged on: a study's results, or the published accuracies in the same form."""

from collections.abc import Sequence
from dataclasses import dataclass

from metamargin.planning.cells import Cell
from metamargin.report.results import Estimate, Result, estimate, grouped, results_of
from metamargin.report.verdicts.statistics import Difference, paired


@dataclass(frozen=True, order=True)
class Key:
    dataset: str
    method: str
    loss: str
    shot: int
    #: The budget or ρ, for a point of a sweep.
    at: float = 0


@dataclass(frozen=True)
class Point:
    key: Key
    estimate: Estimate
    #: One for each seed. A published accuracy has none.
    results: Sequence[Result] = ()


def contrast(*weighted: tuple[float, Point]) -> Difference:
    """A weighted sum of accuracies. Episode i comes from the same random numbers everywhere, so
    ours are paired. Published ones cannot be, and are taken at face value."""
    weights, points = zip(*weighted, strict=True)
    if not points[0].results:
        return Difference(sum(weight * point.estimate.accuracy for weight, point in weighted))
    return paired(
        [
            [
                sum(weight * accuracy for weight, accuracy in zip(weights, episode, strict=True))
                for episode in zip(*(each.accuracies for each in seed), strict=True)
            ]
            for seed in zip(*(point.results for point in points), strict=True)
        ]
    )


def points_of(cells: Sequence[Cell], swept: str = "") -> dict[Key, Point]:
    """Those whose seeds are all in. `swept` is the study key that varies among the cells."""

    def key(cell: Cell) -> Key:
        first = cell.candidates[0]
        at = {"train_episodes": first.budget, "rhos": first.training.run.rho}.get(swept)
        return Key(cell.dataset, cell.method, cell.loss, cell.shot, at or 0)

    points = {}
    for each, seeds in grouped(cells, key).items():
        if len(results := results_of(seeds)) == len(seeds):
            points[each] = Point(each, estimate(results), results)
    return points
