"""From conditions on differences to a verdict on a claim."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from metamargin.report.verdicts.evidence import Point, contrast
from metamargin.report.verdicts.statistics import ALPHA, Difference

#: Sums of rounded accuracies miss a threshold that they equal by about this much.
ROUNDING = 1e-9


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
        """By the estimate itself."""
        return self._clears(0)

    @property
    def certain(self) -> bool:
        return self._clears(self.difference.half_width())

    def refuted(self, among: int) -> bool:
        """The interval is widened, since one of many is bound to stray."""
        return not self._clears(-self.difference.half_width(ALPHA / among))

    def _clears(self, half_width: float) -> bool:
        room = min(self.difference.mean - self.low, self.high - self.difference.mean) - half_width
        return room > (ROUNDING if self.strict else -ROUNDING)


def above(low: float, *weighted: tuple[float, Point]) -> Condition:
    return Condition(contrast(*weighted), [point for _, point in weighted], low, math.inf, True)


def below(high: float, *weighted: tuple[float, Point]) -> Condition:
    return Condition(contrast(*weighted), [point for _, point in weighted], -math.inf, high, True)


def close(tolerance: float, first: Point, second: Point) -> Condition:
    difference = contrast((1, first), (-1, second))
    return Condition(difference, [first, second], -tolerance, tolerance, False)


@dataclass(frozen=True)
class Finding:
    #: The values behind it, or what it would take to test the claim.
    text: str
    conditions: Sequence[Condition] = ()
    #: The percentage of the conditions that the claim needs.
    share: int = 100
    #: Whether the conditions are all that the claim says. A part can only contradict it.
    whole: bool = True

    @property
    def met(self) -> int:
        return sum(each.met for each in self.conditions)

    @property
    def verdict(self) -> str:
        number = len(self.conditions)
        if not number:
            return "not tested"
        possible = sum(not each.refuted(number) for each in self.conditions)
        certain = sum(each.certain for each in self.conditions)
        if 100 * possible < self.share * number:
            return "contradicted"
        if self.whole and 100 * certain >= self.share * number:
            return "supported"
        return "inconclusive"
