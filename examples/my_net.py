"""ProtoNet with its prototypes shrunk towards their mean, and a learned gate on the features."""

import torch
from torch import Tensor, nn

from metamargin.methods.base import Method, Setup, class_means


class MyNet(Method):
    title = "MyNet"

    def __init__(self, setup: Setup, alpha: float = 0.1, gate: bool = True) -> None:
        super().__init__(setup)
        self.alpha = alpha
        self.gate = nn.Parameter(torch.zeros(self.width), requires_grad=gate)

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        prototypes = class_means(support, labels)
        prototypes = prototypes.lerp(prototypes.mean(1, keepdim=True), self.alpha)
        weights = 2 * self.gate.sigmoid()
        return -torch.cdist(queries * weights, prototypes * weights).square()
