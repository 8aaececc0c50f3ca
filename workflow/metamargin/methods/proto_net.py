"""Prototypical networks (Snell, Swersky and Zemel, 2017)."""

from torch import Tensor

from metamargin.methods.base import Method, class_means


class ProtoNet(Method):
    """A class's score is minus the squared distance to its mean support feature."""

    title = "ProtoNet"
    cost = {"time": 1, "memory": 1}
    within_theory = backbone_only = True

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        prototypes = class_means(support, labels)
        return (
            2 * queries @ prototypes.mT
            - queries.square().sum(2)[:, :, None]
            - prototypes.square().sum(2)[:, None, :]
        )
