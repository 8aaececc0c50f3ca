"""The base class of the methods that need no training of their own."""

import torch.nn.functional as F
from torch import Tensor

from metamargin.methods.base import Method, Setup


class Head(Method):
    """Scores the features of a backbone that was trained by other means.

    `features` says how they are prepared: left "raw", scaled to "unit" length, or "centred" on the
    training classes' mean and then scaled. Where that mean is unknown, the support's stands in.
    """

    head_only = pretrains = True
    starts_from = "baseline"
    cost = {"time": 1.1, "memory": 1}
    episodes_at_once = 100

    def __init__(self, setup: Setup, features: str = "centred") -> None:
        super().__init__(setup)
        self.features = features
        #: The training classes' mean feature, which evaluation sets.
        self.centre: Tensor | None = None

    def prepared(self, support: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return the support's and the queries' features as `features` asks."""
        if self.features == "centred":
            centre = support.mean(1, keepdim=True) if self.centre is None else self.centre
            support, queries = support - centre, queries - centre
        if self.features == "raw":
            return support, queries
        return F.normalize(support, dim=2), F.normalize(queries, dim=2)
