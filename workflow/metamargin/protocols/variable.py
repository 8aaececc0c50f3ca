"""Episodes of variable way and shot, as in Meta-Dataset (Triantafillou et al., 2020)."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from metamargin.errors import UserError
from metamargin.protocols.base import Episodic

if TYPE_CHECKING:
    from numpy.random import Generator

    from metamargin.data.episodes import Episode
    from metamargin.data.splits import ClassSubset

LEAST_WAY, MOST_WAY = 5, 50
#: The most queries of a class, the most that it adds to the support's size, and the largest size.
MOST_QUERIES, MOST_PER_CLASS, MOST_SUPPORT = 10, 100, 500


class VariableEpisodes(Episodic):
    """The support's size is drawn, and shared out unevenly. The queries are balanced."""

    ignores = ("way", "shot", "query", "query_imbalance")
    usual = {"shots": [5]}
    note = (
        f"Episodes have uneven shots and at least {LEAST_WAY} classes, as in Meta-Dataset, but "
        "their classes are drawn with no regard to a hierarchy."
    )

    def draw(self, subset: "ClassSubset", random: "Generator") -> "Episode":
        """Draw the way, the classes, their shots, and then their images."""
        from metamargin.data.episodes import Episode, shuffled_rows

        _check(subset)
        classes = [*subset.classes.values()]
        way = random.integers(LEAST_WAY, min(MOST_WAY, len(classes)), endpoint=True)
        chosen = random.choice(len(classes), way, replace=False)
        rows = [shuffled_rows(classes[number], random) for number in chosen]
        sizes = [*map(len, rows)]
        query = min(MOST_QUERIES, min(sizes) // 2)
        support = support_size(sizes, query, random.random())
        weights = [size * 2 ** random.uniform(-1, 1) for size in sizes]
        shots = (math.floor(weight / sum(weights) * (support - way)) + 1 for weight in weights)
        return Episode.uneven(
            [own[query:][:shot] for own, shot in zip(rows, shots, strict=True)],
            [own[:query] for own in rows],
        )

    @property
    def title(self) -> str:
        return "variable-way"

    @property
    def task_title(self) -> str:
        return "variable way and shot"

    @property
    def key(self) -> str:
        return self.name

    @property
    def images(self) -> int:
        return MOST_SUPPORT + MOST_WAY * MOST_QUERIES


def support_size(sizes: Sequence[int], query: int, beta: float) -> int:
    """Return the most support images for classes of these sizes, given a draw β from [0, 1)."""
    shares = (math.floor(beta * min(MOST_PER_CLASS, size - query)) + 1 for size in sizes)
    return min(MOST_SUPPORT, sum(shares))


def _check(subset: "ClassSubset") -> None:
    if len(subset.classes) < LEAST_WAY:
        raise UserError(
            f"{subset.source} has {len(subset.classes)} {subset.part} classes, and `protocol: "
            f"variable` needs {LEAST_WAY}. Add classes, or give it more with the dataset's `split`."
        )
    for name, rows in subset.classes.items():
        if len(rows) < 2:
            raise UserError(
                f"The {subset.part} class '{name}' of {subset.source} has {subset.size_of(name)}, "
                "and `protocol: variable` needs two. Add images, or remove the class."
            )
