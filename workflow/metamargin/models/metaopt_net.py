"""MetaOptNet (Lee, Maji, Ravichandran and Soatto, 2019)."""

import torch
from torch import Tensor, nn

from metamargin.models.backbones import Conv4
from metamargin.models.method import Method, Setup
from metamargin.models.svm import solve_svm


class MetaOptNet(Method):
    """A linear multi-class SVM is fitted to each support set, and trained through."""

    episodes_at_once = 100

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.backbone = Conv4(setup.image_size)
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        """As in the authors' code, support and queries are normalised as separate batches."""
        support, queries = self.embed(images[: len(labels)]), self.embed(images[len(labels) :])
        return self.score(support[None], labels, queries[None])[0]

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support = support.flatten(2).double()
        alpha = solve_svm(support @ support.mT, labels.double())
        weights = (support.mT @ alpha).to(queries.dtype)
        return self.scale * (queries.flatten(2) @ weights)
