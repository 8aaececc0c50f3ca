"""Prototype rectification, or BD-CSPN (Liu, Song and Qin, 2020)."""

import torch
from torch import Tensor

from metamargin.methods._fitting import to_prototypes
from metamargin.methods._head import Head
from metamargin.methods.base import Setup, class_means


class BDCSPN(Head):
    """The queries are shifted onto the support, and the surest of them join its prototypes."""

    title = "BD-CSPN"
    transductive = True
    options = {
        "features": {"enum": ["raw", "unit", "centred"]},
        "temperature": {"type": "number", "minimum": 0, "maximum": 1000000},
        "keep": {"type": "integer", "minimum": 0},
        "score_shifted": {"type": "boolean"},
    }

    def __init__(
        self,
        setup: Setup,
        features: str = "unit",
        temperature: float = 10.0,
        keep: int = 8,
        score_shifted: bool = True,
    ) -> None:
        super().__init__(setup, features)
        self.temperature, self.keep, self.score_shifted = temperature, keep, score_shifted

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = self.prepared(support, queries)
        shifted = shifted_onto(support, queries)
        prototypes = rectified(support, labels, shifted, self.temperature, self.keep)
        return to_prototypes(shifted if self.score_shifted else queries, prototypes, "cosine")


def shifted_onto(support: Tensor, queries: Tensor) -> Tensor:
    """Return the queries, shifted to have the support's mean."""
    return queries + support.mean(1, keepdim=True) - queries.mean(1, keepdim=True)


def rectified(
    support: Tensor, labels: Tensor, queries: Tensor, temperature: float, keep: int
) -> Tensor:
    """Return the prototypes that the support and the shifted queries give together.

    A prototype is a mean of its support and of up to `keep` queries that were predicted as its
    class, each weighted by exp(temperature × its cosine to the old prototype).
    """
    both = torch.cat([support, queries], dim=1)
    cosines = to_prototypes(both, class_means(support, labels), "cosine")
    unknown = cosines[:, len(labels) :]
    predicted = unknown == unknown.amax(2, keepdim=True)
    ranks = unknown.masked_fill(~predicted, -2).argsort(1, descending=True).argsort(1)
    members = torch.cat([labels.bool().expand(len(both), -1, -1), predicted & (ranks < keep)], 1)
    weights = (temperature * cosines).masked_fill(~members, -torch.inf).softmax(1)
    return weights.mT @ both
