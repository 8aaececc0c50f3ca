"""From accuracies, through conditions on their differences, to a verdict on a claim."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from metamargin.planning.cells import Cell
from metamargin.report.results import Estimate, Result, estimate, grouped, results_of
from metamargin.report.verdicts.statistics import ALPHA, Difference, paired

#: Sums of rounded accuracies miss a threshold that they equal by about this much.
ROUNDING = 1e-9


@dataclass(frozen=True, order=True)
class Key:
    """Which accuracy a point is."""

    dataset: str
    method: str
    shot: int
    loss: str
    #: The budget or ρ, for a point of a sweep.
    at: float = 0


@dataclass(frozen=True)
class Point:
    """An accuracy of ours, over all seeds, or a published one."""

    key: Key
    estimate: Estimate
    #: One for each seed. A published accuracy has none.
    results: Sequence[Result] = ()


def contrast(*weighted: tuple[float, Point]) -> Difference:
    """Return a weighted sum of accuracies.

    Episode i comes from the same random numbers everywhere, so ours are paired. Published ones
    cannot be, and are taken at face value.
    """
    weights, points = zip(*weighted, strict=True)
    if not points[0].results:
        return Difference(sum(weight * point.estimate.accuracy for weight, point in weighted))
    return paired(
        [
            [
                sum(weight * accuracy for weight, accuracy in zip(weights, episode, strict=True))
                for episode in zip(*(result.accuracies for result in seed), strict=True)
            ]
            for seed in zip(*(point.results for point in points), strict=True)
        ]
    )


def points_of(cells: Sequence[Cell], swept: str = "") -> dict[Key, Point]:
    """Return the points whose seeds are all in. `swept` is the study key that varies, if any."""

    def key(cell: Cell) -> Key:
        first = cell.candidates[0]
        at = {"train_episodes": first.budget, "rhos": first.training.run.rho}.get(swept)
        return Key(cell.dataset, cell.method, cell.shot, cell.loss, at or 0)

    points = {}
    for place, seeds in grouped(cells, key).items():
        if len(results := results_of(seeds)) == len(seeds):
            points[place] = Point(place, estimate(results), results)
    return points


@dataclass(frozen=True)
class Condition:
    """That a difference lies from `low` to `high`, or strictly between them."""

    difference: Difference
    points: Sequence[Point]
    low: float
    high: float
    strict: bool

    @property
    def met(self) -> bool:
        """Return whether the estimate itself meets it."""
        return self._clears(0)

    @property
    def certain(self) -> bool:
        """Return whether the whole 95% interval meets it."""
        return self._clears(self.difference.half_width())

    def refuted(self, among: int) -> bool:
        """Return whether the whole interval misses it, when widened for `among` conditions."""
        return not self._clears(-self.difference.half_width(ALPHA / among))

    def _clears(self, half_width: float) -> bool:
        room = min(self.difference.mean - self.low, self.high - self.difference.mean) - half_width
        return room > (ROUNDING if self.strict else -ROUNDING)


def above(low: float, *weighted: tuple[float, Point]) -> Condition:
    """Return the condition that a weighted sum of accuracies exceeds `low`."""
    return Condition(contrast(*weighted), [point for _, point in weighted], low, math.inf, True)


def below(high: float, *weighted: tuple[float, Point]) -> Condition:
    """Return the condition that a weighted sum of accuracies is under `high`."""
    return Condition(contrast(*weighted), [point for _, point in weighted], -math.inf, high, True)


def close(tolerance: float, first: Point, second: Point) -> Condition:
    """Return the condition that two accuracies differ by at most `tolerance`."""
    difference = contrast((1, first), (-1, second))
    return Condition(difference, [first, second], -tolerance, tolerance, False)


@dataclass(frozen=True)
class Finding:
    """What a claim's check found."""

    #: The values behind it, or what it would take to test the claim.
    text: str
    conditions: Sequence[Condition] = ()
    #: The percentage of the conditions that the claim needs.
    share: int = 100
    #: Whether the conditions are all that the claim says. A part can only contradict it.
    whole: bool = True

    @property
    def met(self) -> int:
        """Return how many of the conditions the estimates meet."""
        return sum(condition.met for condition in self.conditions)

    @property
    def verdict(self) -> str:
        """Return "supported", "contradicted", "inconclusive" or "not tested"."""
        number = len(self.conditions)
        if not number:
            return "not tested"
        possible = sum(not condition.refuted(number) for condition in self.conditions)
        certain = sum(condition.certain for condition in self.conditions)
        if 100 * possible < self.share * number:
            return "contradicted"
        if self.whole and 100 * certain >= self.share * number:
            return "supported"
        return "inconclusive"
