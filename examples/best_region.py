"""A method on feature maps: each region of a query meets the best one of a class's mean map."""

import torch.nn.functional as F
from torch import Tensor

from metamargin import Method
from metamargin.methods.base import class_means


class BestRegion(Method):
    title = "Best region"
    smallest_map = 2  # asks for maps in place of vectors, of at least 2×2 regions
    smallest_image = 32  # from which Conv-4 gives that

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        # (episodes, way or n_queries, channels, regions)
        classes = F.normalize(class_means(support, labels).flatten(3), dim=2)
        queries = F.normalize(queries.flatten(3), dim=2)
        # (episodes, n_queries, way, the query's regions, the class's regions)
        cosines = queries.mT[:, :, None] @ classes[:, None]
        return 10 * cosines.amax(4).mean(3)
