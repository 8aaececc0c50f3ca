"""SimpleShot (Wang, Chao, Weinberger and van der Maaten, 2019)."""

from torch import Tensor

from metamargin.methods._fitting import to_prototypes
from metamargin.methods._head import Head
from metamargin.methods.base import Setup, class_means


class SimpleShot(Head):
    """A query goes to the nearest class mean, once features are centred and normalised."""

    title = "SimpleShot"
    options = {
        "features": {"enum": ["raw", "unit", "centred"]},
        "distance": {"enum": ["squared", "cosine"]},
    }

    def __init__(self, setup: Setup, features: str = "centred", distance: str = "squared") -> None:
        super().__init__(setup, features)
        self.distance = distance

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = self.prepared(support, queries)
        return to_prototypes(queries, class_means(support, labels), self.distance)
