"""The additive-margin softmax (Wang, Cheng, Liu and Liu, 2018), as a plug-in loss."""

import torch.nn.functional as F
from torch import Tensor

title = "AM-softmax"


def loss(
    scores: Tensor,
    labels: Tensor,
    features: Tensor,
    support: Tensor,
    support_labels: Tensor,
    margin: float = 0.2,
    scale: float = 10.0,
) -> Tensor:
    """Cross-entropy on the cosines to each class's mean, with the true class's lowered by `margin`.

    It takes the queries' `features` and the `support`'s, in place of the method's `scores`.
    """
    way = scores.shape[1]
    prototypes = F.one_hot(support_labels, way).to(support).T @ support
    cosines = F.normalize(features, dim=1) @ F.normalize(prototypes, dim=1).T
    return F.cross_entropy(scale * (cosines - margin * F.one_hot(labels, way)), labels)
