"""Meta-Baseline (Chen, Liu, Xu, Darrell and Wang, 2021)."""

import torch
from torch import Tensor, nn

from metamargin.methods.base import Method, Setup, class_means, unit


class MetaBaseline(Method):
    """A pre-trained backbone goes on to train on episodes, by the cosine to each class's mean."""

    title = "Meta-Baseline"
    cost = {"time": 1, "memory": 1}
    starts_from = "baseline"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.scale = nn.Parameter(torch.tensor(10.0))

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        return self.scale * (unit(queries) @ unit(class_means(support, labels)).mT)
