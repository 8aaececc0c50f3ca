"""MetaOptNet (Lee, Maji, Ravichandran and Soatto, 2019)."""

import torch
from torch import Tensor, nn

from metamargin.errors import UserError
from metamargin.kernels.svm import solve_svm
from metamargin.methods.base import Method, Setup

#: The solver keeps a square matrix over the support for each class. These take 0.8 GB.
MOST_ENTRIES = 100_000_000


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
        if labels.shape[1] * len(labels) ** 2 > MOST_ENTRIES:
            raise UserError(
                f"MetaOptNet's solver cannot hold {labels.shape[1]:,} classes with {len(labels):,} "
                f"examples: classes × examples² may be at most {MOST_ENTRIES:,}. Use fewer, or "
                "score the same features with `--method logistic`."
            )
        support = support.double()
        alpha = solve_svm(support @ support.mT, labels.double())
        weights = (support.mT @ alpha).to(queries.dtype)
        return self.scale * (queries @ weights)
