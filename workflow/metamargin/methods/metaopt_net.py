"""MetaOptNet (Lee, Maji, Ravichandran and Soatto, 2019)."""

import torch
from torch import Tensor, nn

from metamargin.kernels.svm import solve_svm
from metamargin.methods.base import Method, Setup


class MetaOptNet(Method):
    """A linear multi-class SVM is fitted to each support set, and trained through."""

    title = "MetaOptNet"
    cost = {"time": 1.5, "memory": 1}
    within_theory = True
    episodes_at_once = 100
    separate_batches = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.scale = nn.Parameter(torch.ones(()))

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support = support.double()
        alpha = solve_svm(support @ support.mT, labels.double())
        weights = (support.mT @ alpha).to(queries.dtype)
        return self.scale * (queries @ weights)
