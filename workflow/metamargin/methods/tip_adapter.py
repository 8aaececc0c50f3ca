"""Tip-Adapter, without its fine-tuning (Zhang et al., 2022)."""

import torch
from torch import Tensor

from metamargin.methods._text import Grid, TextHead
from metamargin.methods.base import Setup

#: The authors' grid has so many values of β and of α, from 0.1 up.
BETAS, ALPHAS, LEAST = 200, 20, 0.1
#: Their paper's values, for where nothing validates.
USUAL_BETA, USUAL_ALPHA = 5.5, 1.0
#: About the most numbers that one step of the computation holds.
BATCH_NUMBERS = 2**22


class TipAdapter(TextHead):
    """Adds α·exp(−β(1 − cosine)) for each of a class's examples to its zero-shot score."""

    title = "Tip-Adapter"
    options = {
        "alpha": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000},
        "beta": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000},
        "max_alpha": {"type": "number", "exclusiveMinimum": 0.1, "maximum": 1000000},
        "max_beta": {"type": "number", "exclusiveMinimum": 0.1, "maximum": 1000000},
    }

    def __init__(
        self,
        setup: Setup,
        alpha: float | None = None,
        beta: float | None = None,
        max_alpha: float = 10.0,
        max_beta: float = 12.0,
    ) -> None:
        super().__init__(setup)
        self.alpha, self.beta, self.max_alpha, self.max_beta = alpha, beta, max_alpha, max_beta

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = self.prepared(support, queries)
        alpha, beta = self.alpha or USUAL_ALPHA, self.beta or USUAL_BETA
        classes, way = labels.argmax(1), labels.shape[1]
        votes = [
            _votes(beta * (support @ batch.mT - 1), classes, way).mT
            for batch in queries.split(max(1, BATCH_NUMBERS // len(labels)), dim=1)
        ]
        return self.texts.scores(queries) + alpha * torch.cat(votes, dim=1)

    def grid(self) -> Grid:
        ranges = {"beta": (self.max_beta, BETAS), "alpha": (self.max_alpha, ALPHAS)}
        return {
            key: [LEAST + step * (most - LEAST) / steps for step in range(steps)]
            for key, (most, steps) in ranges.items()
            if getattr(self, key) is None
        }

    def right_answers(
        self, grid: Grid, support: Tensor, labels: Tensor, queries: Tensor, truth: Tensor
    ) -> Tensor:
        """The cosines are computed once, and the votes once for each β."""
        if type(self).score is not TipAdapter.score:  # a subclass that scores otherwise
            return super().right_answers(grid, support, labels, queries, truth)
        (support,), (queries,) = self.prepared(support, queries)
        betas, alphas = (
            support.new_tensor(grid.get(key, [getattr(self, key)]))[:, None, None]
            for key in ("beta", "alpha")
        )
        classes, way = labels.argmax(1), labels.shape[1]
        right = truth.new_zeros(len(betas), len(alphas))
        size = max(1, BATCH_NUMBERS // max(len(labels), len(alphas) * way))
        for batch, own in zip(queries.split(size), truth.ravel().split(size), strict=True):
            nearness, by_name = support @ batch.T - 1, self.texts.scores(batch).T.contiguous()
            together, columns = size // len(batch), torch.arange(len(batch), device=own.device)
            for some, counts in zip(betas.split(together), right.split(together), strict=True):
                votes = _votes(some * nearness, classes, way)
                scores = torch.addcmul(by_name, alphas, votes[:, None])  # (β, α, class, query)
                counts += (scores[:, :, own, columns] == scores.amax(2)).sum(2)
        return right.ravel()


def _votes(exponents: Tensor, classes: Tensor, way: int) -> Tensor:
    """Sum the exponentials of (batch, n_support, n_queries) over each class's examples.

    With many classes, a product with one-hot labels would spend nearly all its time on zeros.
    """
    totals = exponents.new_zeros(len(exponents), way, exponents.shape[2])
    return totals.index_add(1, classes, exponents.exp())
