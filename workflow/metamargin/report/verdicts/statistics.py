"""Inference on paired differences, where both training runs and episodes are a matter of luck."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

ALPHA = 0.05


@dataclass(frozen=True)
class Difference:
    """A mean, and the independent parts of its variance, each with its degrees of freedom.

    With no parts, it is taken as exact.
    """

    mean: float
    parts: tuple[tuple[float, int], ...] = ()

    def half_width(self, alpha: float = ALPHA) -> float:
        """Half the width of its interval at level 1 − α.

        Each part gets its own Student quantile (Banerjee's interval). Pooled degrees of freedom
        would give false alarms whenever a few seeds happen to agree.
        """
        return math.sqrt(sum(t_quantile(alpha / 2, df) ** 2 * part for part, df in self.parts))

    def p_above(self, value: float) -> float:
        """The one-sided p-value for the truth being above `value`, by the same construction."""
        distance = abs(self.mean - value)
        tails = [
            lambda share, part=part, df=df: t_tail(distance * math.sqrt(share / part), df)
            for part, df in self.parts
        ]
        if not tails:
            tail = 0.0 if distance else 0.5
        else:  # share out the squared distance so that both parts give the same tail
            share = _root(lambda x: tails[0](x) - tails[1](1 - x), 1) if tails[1:] else 1
            tail = tails[0](share)
        return tail if self.mean > value else 1 - tail

    def p_different(self) -> float:
        above = self.p_above(0)
        return 2 * min(above, 1 - above)

    def p_within(self, tolerance: float) -> float:
        """Two one-sided tests that the truth lies within ±`tolerance`."""
        return max(self.p_above(-tolerance), 1 - self.p_above(tolerance))


def paired(differences: Sequence[Sequence[float]]) -> Difference:
    """The mean of a table with a row per seed and a column per episode.

    Seeds and episodes are crossed random effects, so the mean's variance is
    (MS_seeds + MS_episodes − MS_residual)/(seeds·episodes). One seed leaves only the episodes.
    """
    seeds, episodes = len(differences), len(differences[0])
    rows, columns = [*map(fmean, differences)], [*map(fmean, zip(*differences, strict=True))]
    mean = fmean(rows)
    shared = sum((each - mean) ** 2 for each in columns) / (episodes - 1) / episodes
    parts = [(shared, episodes - 1)]
    if seeds > 1:
        residual = sum(
            (value - row - column + mean) ** 2
            for row, values in zip(rows, differences, strict=True)
            for column, value in zip(columns, values, strict=True)
        ) / ((seeds - 1) * (episodes - 1) * seeds * episodes)
        between = sum((each - mean) ** 2 for each in rows) / (seeds - 1) / seeds
        parts = [(between, seeds - 1), (shared - residual, episodes - 1)]
    return Difference(mean, tuple(part for part in parts if part[0] > 0))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given."""
    adjusted, floor = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted


def t_tail(t: float, df: int) -> float:
    """P(T > t) for Student's T and t ≥ 0: a finite series in cos θ, where tan θ = t/√df."""
    angle, odd = math.atan(t / math.sqrt(df)), df % 2
    cosine = math.cos(angle)
    term, series = cosine**odd, 0.0
    for power in range(odd, df - 1, 2):
        series += term
        term *= cosine**2 * (power + 1) / (power + 2)
    inside = math.sin(angle) * series
    return max(0.0, 1 - (2 / math.pi * (angle + inside) if odd else inside)) / 2


@cache
def t_quantile(tail: float, df: int) -> float:
    """The t that Student's T exceeds with probability `tail`."""
    return math.tan(_root(lambda angle: t_tail(math.tan(angle), df) - tail, math.pi / 2))


def _root(falling: Callable[[float], float], high: float) -> float:
    low = 0.0
    for _ in range(48):
        middle = (low + high) / 2
        low, high = (middle, high) if falling(middle) > 0 else (low, middle)
    return low
