"""Batch normalisation's running statistics."""

from typing import NamedTuple

from torch import Tensor

EPSILON = 1e-5


class Running(NamedTuple):
    """The statistics that evaluation uses, and that training updates in place."""

    mean: Tensor
    var: Tensor
    momentum: float

    def update(self, mean: Tensor, var: Tensor, count: int) -> None:
        """Move towards a batch's mean and biased variance, taken over `count` values."""
        self.mean.lerp_(mean.detach().to(self.mean), self.momentum)
        self.var.lerp_(var.detach().to(self.var) * (count / (count - 1)), self.momentum)
