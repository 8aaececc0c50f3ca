"""miniImageNet→CUB, the cross-domain benchmark of Chen et al. (2019)."""

from metamargin.datasets.base import Benchmark, PerSplit


class MiniToCub(Benchmark):
    """All of miniImageNet trains, and CUB gives its validation and test classes."""

    settings = {"title": "miniImageNet→CUB", "train_on": "mini_imagenet", "test_on": "cub"}
    classes = PerSplit(100, 50, 50)
    images = PerSplit(60_000, 2_950, 2_953)
