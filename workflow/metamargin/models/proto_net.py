"""Prototypical networks (Snell, Swersky and Zemel, 2017)."""

from torch import Tensor

from metamargin.models.backbones import Conv4
from metamargin.models.method import Method, Setup, class_means


class ProtoNet(Method):
    """A class's score is minus the squared distance to its mean support feature."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.backbone = Conv4(setup.image_size)

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        prototypes, queries = class_means(support.flatten(2), labels), queries.flatten(2)
        return (
            2 * queries @ prototypes.mT
            - queries.square().sum(2)[:, :, None]
            - prototypes.square().sum(2)[:, None, :]
        )
