"""Feature map reconstruction networks (Wertheimer, Tang and Hariharan, 2021)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from metamargin.backbones.conv4 import WIDTH
from metamargin.methods.base import Method, Setup


class FRN(Method):
    """Ridge regression rebuilds a query's regions from a class's. The score is minus the error."""

    title = "FRN"
    cost = {"time": 1.1, "memory": 1.1}
    options = {"balance": {"type": "number", "minimum": 0}}
    episodes_at_once = 1
    smallest_map = 1

    def __init__(self, setup: Setup, balance: float = 0.03) -> None:
        super().__init__(setup)
        self.balance = balance
        # The paper's α, β and γ.
        self.log_penalty = nn.Parameter(torch.zeros(()))
        self.log_gain = nn.Parameter(torch.zeros(()))
        self.scale = nn.Parameter(torch.ones(()))

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = _regions(support), _regions(queries)
        regions, channels = queries.shape[2:]
        penalties = labels.sum(0) * regions / channels * self.log_penalty.exp() + 1e-6
        ridge = penalties[:, None, None] * torch.eye(channels, device=labels.device)
        grams = _class_grams(support, labels).double()
        # With H = (SᵀS + λI)⁻¹SᵀS, what is left of a query Q is Q(I − exp(β)H).
        hats = torch.linalg.solve_ex(grams + ridge, grams)[0].to(queries.dtype)
        leftover = torch.eye(channels, device=labels.device) - self.log_gain.exp() * hats
        errors = (queries.flatten(1, 2)[:, None] @ leftover).square().sum(3)
        return -self.scale * errors.unflatten(2, (-1, regions)).mean(3).mT

    def auxiliary_loss(self, features: Tensor, labels: Tensor, way: int, n_support: int) -> Tensor:
        """Return the term that keeps the classes' regions orthogonal: Σ ‖SᵢSⱼᵀ‖² over i < j."""
        support = _regions(features[None, :n_support].unflatten(2, self.shape))
        support = support / support.norm()  # one norm for all of it, as in the authors' code
        one_hot = F.one_hot(labels[:n_support], way).to(support.dtype)
        grams = _class_grams(support, one_hot)[0].flatten(1)
        return self.balance * (grams @ grams.T).triu(1).sum()


def _regions(maps: Tensor) -> Tensor:
    """Return (episodes, n, regions, channels). Maps wider than Conv-4's are scaled down."""
    channels = maps.shape[2]
    return maps.flatten(3).mT / (channels**0.5 if channels > WIDTH else 1)


def _class_grams(support: Tensor, labels: Tensor) -> Tensor:
    """Return SᵀS of each class's regions S, (episodes, way, channels, channels)."""
    return torch.einsum("sk,escd->ekcd", labels, support.mT @ support)
