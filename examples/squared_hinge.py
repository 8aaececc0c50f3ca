"""A loss: the multi-margin loss with each hinge squared. As it takes `rho`, it gets `rhos`."""

import torch.nn.functional as F
from torch import Tensor


def loss(scores: Tensor, labels: Tensor, rho: float) -> Tensor:
    way = scores.shape[1]
    leads = scores.gather(1, labels[:, None]) - scores
    hinges = (1 - leads / rho).relu().square() * (1 - F.one_hot(labels, way))
    return hinges.sum(1).mean() / (way - 1)
