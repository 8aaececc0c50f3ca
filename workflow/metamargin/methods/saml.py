"""Semantic alignment metric learning (Hao, He, Cheng, Wang, Cao and Tao, 2019)."""

from collections.abc import Callable
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from metamargin import kernels
from metamargin.backbones.conv4 import WIDTH, ConvBlock
from metamargin.methods.base import Method, Setup, class_means

HIDDEN = (256, 256, 256)
#: Each takes the cosine u of two regions, and α·u + c.
METRICS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cosine": lambda u, _: u,
    "gaussian": lambda u, _: u.exp(),
    "htk": lambda _, shifted: shifted.tanh(),
    "nnrk": lambda _, shifted: shifted.relu(),
    "nnsk": lambda _, shifted: shifted.sigmoid(),
}


class Saml(Method):
    """Compares every region of a query with every region of a class's mean map ("collect"),
    weights the pairs by attention ("select"), and has an MLP score the matrix."""

    title = "SAML"
    within_theory = aligns = True
    smallest_image = 30
    options = {
        "metric": {"enum": ["cosine", "gaussian", "htk", "nnrk", "nnsk"]},
        "attention": {"type": "boolean"},
        "alpha": {"type": "number"},
        "c": {"type": "number"},
        "grid": {"type": "integer", "minimum": 2, "maximum": 20},
    }
    named_options = ("metric", "attention")
    hashed_options = ("metric", "attention", "alpha", "c")
    cost = {"time": 1, "memory": 1}
    smallest_map = 2
    separate_batches = True
    episodes_at_once = 4

    def __init__(
        self,
        setup: Setup,
        metric: str = "cosine",
        attention: bool = True,
        alpha: float = 1.0,
        c: float = 0.0,
        grid: int | None = None,
    ) -> None:
        super().__init__(setup)
        self.metric, self.attention, self.alpha, self.c = METRICS[metric], attention, alpha, c
        side = self.shape[1]
        #: Regions a side: the authors' 10 at 224 pixels, and 5 at 84.
        self.grid = min(side, grid or (10 if side >= 50 else 5))
        #: The share of the image's side that they span. Its own backbone has a stride of 4, and
        #: loses the border for want of padding.
        self.span = 1.0 if setup.backbone else 4 * side / setup.image_size
        # A last bias would raise all classes' scores alike, which no loss here can see.
        linears = [nn.Linear(*widths) for widths in pairwise((self.grid**4, *HIDDEN))]
        last = nn.Linear(HIDDEN[-1], 1, bias=False)
        for linear in (*linears, last):
            nn.init.normal_(linear.weight, std=0.01)
        for linear in linears:
            nn.init.ones_(linear.bias)
        self.mlp = nn.Sequential(
            *(layer for linear in linears for layer in (linear, nn.ReLU())), last
        )

    def own_backbone(self) -> nn.Module:
        return nn.Sequential(
            _PoolFirstBlock(3, padding=0, pool=False),
            _PoolFirstBlock(WIDTH, padding=0, pool=False),
            ConvBlock(WIDTH, padding=0, pool=False),
            ConvBlock(WIDTH, padding=0, pool=False),
        )

    def embed(self, images: Tensor) -> Tensor:
        """Return region vectors (n, regions, channels), row by row, centred over channels."""
        regions = F.adaptive_avg_pool2d(super().embed(images), self.grid).flatten(2).mT
        return regions - regions.mean(2, keepdim=True)

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        relations, weights = self.align(queries[:, :, None], class_means(support, labels)[:, None])
        return self.mlp((weights * relations).flatten(3))[..., 0]

    def align(self, queries: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the relations and their attention, each (..., query regions, class regions)."""
        directions = (F.normalize(regions, dim=-1, eps=1e-8) for regions in (queries, classes))
        cosines = torch.einsum("...ic,...jc->...ij", *directions)
        relations = self.metric(cosines, self.alpha * cosines + self.c)
        if not self.attention:
            return relations, relations.new_ones(()).expand_as(relations)
        strengths = queries.norm(dim=-1)[..., :, None] * classes.norm(dim=-1)[..., None, :]
        return relations, strengths / (self.grid**2 - 1)

    def chain(self) -> list[nn.Module]:
        """Return the eight layers of the spectral-norm bound, which no other backbone has."""
        blocks = list(self.backbone.children())
        if not any(isinstance(block, _PoolFirstBlock) for block in blocks):
            return []
        return [*blocks, *(layer for layer in self.mlp if isinstance(layer, nn.Linear))]


class _PoolFirstBlock(ConvBlock):
    """As in the authors' code, it pools ahead of the normalisation."""

    def forward(self, maps: Tensor | kernels.Patches) -> Tensor:
        assert isinstance(maps, Tensor)
        return self.finish(kernels.convolve_and_pool(maps, self.weight, self.padding))
