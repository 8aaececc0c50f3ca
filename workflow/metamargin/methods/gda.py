"""Gaussian discriminant analysis beside the class names (Wang et al., 2024)."""

import math

import torch
from torch import Tensor

from metamargin.methods._text import Grid, TextHead
from metamargin.methods.base import Setup, class_means

#: The authors' values of α, and the one that their search starts from, for where nothing validates.
ALPHAS, USUAL_ALPHA = [1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0], 0.1


class Gda(TextHead):
    """Adds α × a Gaussian classifier's score, with one shrunk covariance for all classes."""

    title = "GDA"
    options = {"alpha": {"type": "number", "exclusiveMinimum": 0, "maximum": 1000000}}

    def __init__(self, setup: Setup, alpha: float | None = None) -> None:
        super().__init__(setup)
        self.alpha = alpha

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = self.prepared(support, queries)
        means = class_means(support, labels)
        weights = torch.linalg.solve(_covariance(support, labels, means), means.mT)
        bias = -(means.mT * weights).sum(1, keepdim=True) / 2 - math.log(labels.shape[1])
        return self.texts.scores(queries) + (self.alpha or USUAL_ALPHA) * (queries @ weights + bias)

    def grid(self) -> Grid:
        return {"alpha": ALPHAS} if self.alpha is None else {}


def _covariance(support: Tensor, labels: Tensor, means: Tensor) -> Tensor:
    """Return the inverse of Kubokawa and Srivastava's estimate of the precision.

    One view of one example a class has no spread. The covariance is then a sphere, as wide as the
    whole support.
    """
    examples, width = support.shape[1:]
    residuals = support - means[:, labels.argmax(1)]
    spread = residuals if examples > labels.shape[1] else support - support.mean(1, keepdim=True)
    trace = spread.square().sum((1, 2), keepdim=True) / (examples - 1)
    identity = torch.eye(width, dtype=support.dtype, device=support.device)
    return (residuals.mT @ residuals + trace.clamp(min=1e-6) * identity) / width
