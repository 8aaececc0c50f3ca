"""Inference on paired differences, where both training runs and episodes are a matter of luck.

SciPy is imported where it is used, since planning imports this module.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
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
        """Return half the width of its interval at level 1 − α.

        Each part gets its own Student quantile (Banerjee's interval). Pooled degrees of freedom
        would give false alarms whenever a few seeds happen to agree.
        """
        from scipy.special import stdtrit

        return math.sqrt(sum(stdtrit(df, alpha / 2) ** 2 * part for part, df in self.parts))

    def interval(self) -> tuple[float, float]:
        """Return the ends of its 95% interval."""
        return self.mean - self.half_width(), self.mean + self.half_width()

    def p_above(self, value: float) -> float:
        """Return the one-sided p-value for the truth being above `value`, as `half_width` would."""
        from scipy.optimize import bisect
        from scipy.special import stdtr

        distance = abs(self.mean - value)

        def tail_of(index: int, share: float) -> float:
            part, df = self.parts[index]
            return float(stdtr(df, -distance * math.sqrt(share / part)))

        if not self.parts:
            tail = 0.0 if distance else 0.5
        elif len(self.parts) == 1:
            tail = tail_of(0, 1)
        else:  # share out the squared distance so that both parts give the same tail
            share = bisect(lambda x: tail_of(0, x) - tail_of(1, 1 - x), 0, 1, xtol=1e-15)
            tail = tail_of(0, share) if share > 0.5 else tail_of(1, 1 - share)  # the more precise
        return tail if self.mean > value else 1 - tail

    def p_different(self) -> float:
        """Return the two-sided p-value for the truth not being zero."""
        above = self.p_above(0)
        return 2 * min(above, 1 - above)

    def p_within(self, tolerance: float) -> float:
        """Return the p-value of two one-sided tests that the truth lies within ±`tolerance`."""
        return max(self.p_above(-tolerance), 1 - self.p_above(tolerance))


def paired(differences: Sequence[Sequence[float]]) -> Difference:
    """Return the mean of a table with a row per seed and a column per episode.

    Seeds and episodes are crossed random effects, so the mean's variance is
    (MS_seeds + MS_episodes − MS_residual)/(seeds·episodes). Neither of the first two is taken to
    be below the third, or seeds that tie by chance would leave none. One seed leaves the episodes.
    """
    seeds, episodes = len(differences), len(differences[0])
    rows, columns = [*map(fmean, differences)], [*map(fmean, zip(*differences, strict=True))]
    mean = fmean(rows)
    shared = sum((average - mean) ** 2 for average in columns) / (episodes - 1) / episodes
    parts = [(shared, episodes - 1)]
    if seeds > 1:
        residual = sum(
            (value - row - column + mean) ** 2
            for row, values in zip(rows, differences, strict=True)
            for column, value in zip(columns, values, strict=True)
        ) / ((seeds - 1) * (episodes - 1) * seeds * episodes)
        between = sum((average - mean) ** 2 for average in rows) / (seeds - 1) / seeds
        rest = max(shared - residual, 0) + max(residual - between, 0)
        parts = [(between, seeds - 1), (rest, episodes - 1)]
    return Difference(mean, tuple(part for part in parts if part[0] > 0))


def holm(p_values: Sequence[float]) -> list[float]:
    """Return Holm's adjusted p-values, in the order given."""
    adjusted, floor = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted
