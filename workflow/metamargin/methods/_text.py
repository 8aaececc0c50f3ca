"""The base class of the methods that compare images with their classes' names."""

from itertools import product

import torch
from torch import Tensor

from metamargin.methods._head import Head
from metamargin.methods.base import Setup

#: The values that validation chooses from, by option.
Grid = dict[str, list[float]]


class TextHead(Head):
    """Scores an image–text model's features, in the space of its `texts`."""

    uses_text = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, features="unit")

    def prepared(self, support: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return the support's and the queries' features in the texts' space, with length 1."""
        return self.texts.project(support), self.texts.project(queries)

    def grid(self) -> Grid:
        """Return the values to try, for each attribute that the user has left to validation."""
        return {}

    def right_answers(
        self, grid: Grid, support: Tensor, labels: Tensor, queries: Tensor, truth: Tensor
    ) -> Tensor:
        """Return how many of one episode's queries are right, at each combination of values."""
        before, right = {key: getattr(self, key) for key in grid}, []
        for values in product(*grid.values()):
            vars(self).update(zip(grid, values, strict=True))
            right.append((self.score(support, labels, queries).argmax(2) == truth).sum())
        vars(self).update(before)
        return torch.stack(right)
