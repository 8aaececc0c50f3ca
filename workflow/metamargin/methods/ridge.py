"""Ridge regression as a base learner (after Bertinetto, Henriques, Torr and Vedaldi, 2019)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from metamargin.methods.base import Method, Setup


class Ridge(Method):
    """The support's one-hot labels are regressed on its features, and training goes through that.

    The penalty λ starts at `penalty`. It is learned, as is a scale on the scores. With `r2d2` the
    regression is R2-D2's: it has a bias, and λ weighs against the mean error, not the sum.
    """

    title = "Ridge"
    cost = {"time": 1, "memory": 1}
    options = {"penalty": {"type": "number", "exclusiveMinimum": 0}, "r2d2": {"type": "boolean"}}
    episodes_at_once = 100

    def __init__(self, setup: Setup, penalty: float = 50.0, r2d2: bool = False) -> None:
        super().__init__(setup)
        self.r2d2 = r2d2
        self.log_penalty = nn.Parameter(torch.tensor(math.log(penalty)))
        self.log_scale = nn.Parameter(torch.tensor(math.log(10)))

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        penalty = self.log_penalty.exp()
        if self.r2d2:
            support, queries = F.pad(support, (0, 1), value=1), F.pad(queries, (0, 1), value=1)
            penalty = penalty * len(labels)
        # W = Xᵀ(XXᵀ + λI)⁻¹Y, whose system is as large as the support and not as the features.
        wide, identity = support.double(), torch.eye(len(labels), device=labels.device)
        system = wide @ wide.mT + penalty * identity
        dual, _ = torch.linalg.solve_ex(system, labels.double().expand(len(support), -1, -1))
        return self.log_scale.exp() * (queries @ (wide.mT @ dual).to(queries.dtype))
