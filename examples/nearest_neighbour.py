"""A method: a class scores the cosine of its support image that is nearest to the query."""

import torch
import torch.nn.functional as F
from torch import Tensor

from metamargin import Method


class NearestNeighbour(Method):
    def __init__(self, setup: object, temperature: float = 10.0) -> None:
        super().__init__(setup)
        self.temperature = torch.nn.Parameter(torch.tensor(float(temperature)))

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        # (episodes, n_queries, n_support)
        cosines = F.normalize(queries, dim=2) @ F.normalize(support, dim=2).mT
        # (episodes, n_queries, n_support, way): a class sees its own support images alone.
        by_class = torch.where(labels > 0, cosines[..., None], -1)
        return self.temperature * by_class.amax(2)
