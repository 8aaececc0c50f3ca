"""FC100 (Oreshkin et al., 2018), drawn from CIFAR-100 (Krizhevsky, 2009).

The class list is that of github.com/tristandeleu/pytorch-meta (MIT licence).
"""

from metamargin.datasets.base import PerSplit
from metamargin.datasets.cifar_fs import DOWNLOAD, CifarFs


class Fc100(CifarFs):
    """The images of CIFAR-FS, split by superclass, so that test classes differ more."""

    settings = {"title": "FC100", "download": DOWNLOAD}
    classes = PerSplit(60, 20, 20)
    images = PerSplit(36_000, 12_000, 12_000)
