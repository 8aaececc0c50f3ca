"""Each method maps support images, their labels and query images to scores (queries, way).

The support is ordered class by class, with the same number of examples for each.
"""

import math
from collections.abc import Callable, Iterable
from itertools import combinations

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from benchmarks.plain.layers import (
    block,
    conv4,
    conv4_maps,
    conv4_pooling,
    conv4_regions,
    conv4_width,
)
from benchmarks.plain.svm import solve_svm

Loss = Callable[[Tensor, Tensor], Tensor]


class Method(nn.Module):
    pretrains = False
    episodes_per_update = 1
    #: What the last episode adds to the loss of its scores.
    auxiliary: Tensor | float = 0.0

    def __init__(self, image_size: int, way: int, loss: Loss = F.cross_entropy) -> None:
        super().__init__()
        self.way, self.loss = way, loss
        self.build(image_size)

    def build(self, image_size: int) -> None:
        self.backbone = conv4()

    def embed(self, support: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
        return self.backbone(torch.cat([support, queries])).split([len(support), len(queries)])

    def class_means(self, support: Tensor) -> Tensor:
        return support.unflatten(0, (self.way, -1)).mean(1)


class ProtoNet(Method):
    def forward(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = self.embed(support, queries)
        return -(queries[:, None] - self.class_means(support)).pow(2).sum(2)


class MatchingNet(Method):
    def build(self, image_size: int) -> None:
        width = conv4_width(image_size)
        self.backbone = conv4()
        self.support_lstm = nn.LSTM(width, width, batch_first=True, bidirectional=True)
        self.query_lstm = nn.LSTMCell(2 * width, width)
        if self.loss is F.cross_entropy:
            self.loss = F.nll_loss

    def forward(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = self.embed(support, queries)
        forward, backward = self.support_lstm(support[None])[0][0].chunk(2, dim=1)
        support = support + forward + backward
        hidden, cell = queries, torch.zeros_like(queries)
        for _ in range(len(support)):
            read = F.softmax(hidden @ support.T, dim=1) @ support
            hidden, cell = self.query_lstm(torch.cat([queries, read], dim=1), (hidden, cell))
            hidden = hidden + queries
        attention = F.softmax(100 * F.relu(normalise(hidden) @ normalise(support).T), dim=1)
        return torch.log(attention @ F.one_hot(labels, self.way).to(attention) + 1e-6)


class RelationNet(Method):
    def build(self, image_size: int) -> None:
        self.backbone = conv4_maps()
        side = ((image_size - 2) // 2 - 2) // 2
        padding = 1 if side < 10 else 0
        for _ in range(2):
            side = (side - 2 + 2 * padding) // 2
        self.relation = nn.Sequential(
            block(128, padding, momentum=1),
            block(64, padding, momentum=1),
            nn.Flatten(),
            nn.Linear(64 * side**2, 8),
            nn.ReLU(),
            nn.Linear(8, 1),
        )

    def forward(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = self.embed(support, queries)
        halves = torch.broadcast_tensors(self.class_means(support)[None], queries[:, None])
        return self.relation(torch.cat(halves, dim=2).flatten(0, 1)).view(-1, self.way)


class MetaOptNet(Method):
    def build(self, image_size: int) -> None:
        self.backbone = conv4()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = self.backbone(support).double(), self.backbone(queries)
        alpha = solve_svm(support @ support.T, F.one_hot(labels, self.way).double())
        return self.scale * (queries @ (support.T @ alpha).to(queries))


class Saml(Method):
    """The cosine with attention, which is the inner product of the authors' code."""

    def build(self, image_size: int) -> None:
        self.backbone = conv4_regions()
        self.grid = min(5, ((image_size - 2) // 2 - 2) // 2 - 4)
        self.mlp = nn.Sequential(
            *(nn.Linear(self.grid**4, 256), nn.ReLU()),
            *(nn.Linear(256, 256), nn.ReLU()),
            *(nn.Linear(256, 256), nn.ReLU()),
            nn.Linear(256, 1),
        )

    def regions(self, images: Tensor) -> Tensor:
        maps = F.adaptive_avg_pool2d(self.backbone(images), self.grid).flatten(2)
        return maps - maps.mean(1, keepdim=True)

    def forward(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        classes, queries = self.class_means(self.regions(support)), self.regions(queries)
        relations = queries.mT[:, None] @ classes / (self.grid**2 - 1)
        return self.mlp(relations.flatten(2))[..., 0]


class Maml(Method):
    episodes_per_update = 4

    def build(self, image_size: int) -> None:
        head = nn.Linear(conv4_width(image_size), self.way)
        nn.init.zeros_(head.bias)
        self.network = nn.Sequential(conv4(track_running_stats=False), head)

    def forward(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        weights = dict(self.network.named_parameters())
        with torch.enable_grad():
            for _ in range(5):
                loss = self.loss(functional_call(self.network, weights, support), labels)
                slopes = torch.autograd.grad(loss, [*weights.values()], create_graph=self.training)
                weights = {
                    name: weights[name] - 0.01 * slope
                    for name, slope in zip(weights, slopes, strict=True)
                }
        return functional_call(self.network, weights, queries)


class Boil(Maml):
    def forward(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        backbone, head = self.network
        weights = dict(backbone.named_parameters())
        with torch.enable_grad():
            loss = self.loss(self.network(support), labels)
            grads = torch.autograd.grad(loss, [*weights.values()], create_graph=self.training)
        for name, grad in zip([*weights], grads, strict=True):
            weights[name] = weights[name] - 0.5 * grad
        return head(functional_call(backbone, weights, queries))


class Anil(Method):
    episodes_per_update = 4

    def build(self, image_size: int) -> None:
        self.backbone = conv4()
        self.head = nn.Linear(conv4_width(image_size), self.way)

    def forward(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = self.embed(support, queries)
        weight, bias = self.head.weight, self.head.bias
        with torch.enable_grad():
            for _ in range(5 if self.training else 10):
                loss = self.loss(F.linear(support, weight, bias), labels)
                grads = torch.autograd.grad(loss, [weight, bias], create_graph=self.training)
                weight, bias = weight - 0.01 * grads[0], bias - 0.01 * grads[1]
        return F.linear(queries, weight, bias)


class DN4(Method):
    def build(self, image_size: int) -> None:
        self.backbone = conv4_pooling(2)

    def forward(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = (
            F.normalize(maps.flatten(2).mT, dim=2) for maps in self.embed(support, queries)
        )
        pools = support.reshape(self.way, -1, 64)
        return torch.stack([(queries @ pool.T).topk(3).values.sum((1, 2)) for pool in pools], 1)


class FRN(Method):
    def build(self, image_size: int) -> None:
        self.alpha, self.beta, self.gamma = (nn.Parameter(torch.tensor(x)) for x in (0.0, 0.0, 1.0))
        self.backbone = conv4_pooling(4)

    def forward(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        maps = self.embed(support, queries)
        support, queries = (half.flatten(2).mT.to(self.alpha.dtype) for half in maps)
        pools = support.reshape(self.way, -1, 64)
        with torch.autocast(pools.device.type, enabled=False):  # too coarse for the regression
            pairs = combinations(pools / pools.norm(), 2)
            self.auxiliary = 0.03 * sum((one @ other.T).square().sum() for one, other in pairs)
            penalty, grams = pools.shape[1] / 64 * self.alpha.exp() + 1e-6, pools.mT @ pools
            hats = torch.linalg.solve(grams + penalty * torch.eye(64).to(grams), grams)
            regions = queries.flatten(0, 1)
            errors = (self.beta.exp() * (regions @ hats) - regions).square().sum(2)
        return -self.gamma * errors.view(self.way, len(queries), -1).mean(2).T


class DeepBDC(Method):
    def build(self, image_size: int) -> None:
        self.tau = nn.Parameter(torch.tensor(-math.log(2 * (image_size // 8) ** 2)))
        self.backbone = conv4_pooling(3)

    def triangles(self, maps: Tensor) -> Tensor:
        dots = maps.flatten(2) @ maps.flatten(2).mT
        lengths = dots.diagonal(dim1=1, dim2=2)
        squares = (lengths[:, :, None] + lengths[:, None] - 2 * dots).clamp(min=0)
        matrices = (self.tau.exp() * squares + 1e-5).sqrt()
        for axis in (1, 2):
            matrices = matrices - matrices.mean(axis, keepdim=True)
        rows, columns = torch.triu_indices(64, 64, device=maps.device)
        return matrices[:, rows, columns]

    def forward(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        support, queries = map(self.triangles, self.embed(support, queries))
        if len(support) == self.way:
            return queries @ support.T
        return -(queries[:, None] - self.class_means(support)).pow(2).sum(2)


class CosineHead(nn.Module):
    def __init__(self, direction: Tensor) -> None:
        super().__init__()
        self.direction = nn.Parameter(direction.detach().clone())
        self.length = nn.Parameter(direction.detach().norm(dim=1, keepdim=True))

    def forward(self, features: Tensor) -> Tensor:
        return 2 * F.linear(normalise(features), self.length * F.normalize(self.direction))


class BaselinePP(Method):
    """Its `way` is the number of training classes while it pre-trains."""

    pretrains = True

    def build(self, image_size: int) -> None:
        self.head = CosineHead(nn.Linear(conv4_width(image_size), self.way).weight)
        self.backbone = conv4()

    def classify(self, images: Tensor) -> Tensor:
        return self.head(self.backbone(images))

    def forward(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        with torch.no_grad():
            support, queries = self.embed(support, queries)
        return self.score(support.float(), labels, queries.float())

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        head = CosineHead(nn.Linear(support.shape[1], self.way).weight).to(support)
        orders = (torch.randperm(len(support), device=support.device) for _ in range(100))
        # The head is too small to gain from reduced precision.
        with torch.autocast(support.device.type, enabled=False):
            self.fit(head, support, labels, orders)
            return head(queries)

    @torch.enable_grad()
    def fit(
        self, head: CosineHead, support: Tensor, labels: Tensor, orders: Iterable[Tensor]
    ) -> None:
        optimiser = torch.optim.SGD(
            head.parameters(), lr=0.01, momentum=0.9, dampening=0.9, weight_decay=0.001
        )
        for order in orders:
            for rows in order.split(4):
                optimiser.zero_grad()
                self.loss(head(support[rows]), labels[rows]).backward()
                optimiser.step()


def normalise(features: Tensor) -> Tensor:
    return features / (features.norm(dim=1, keepdim=True) + 1e-5)


#: By the package's names. An entry here gives a method its benchmarks and its test.
METHODS: dict[str, type[Method]] = {
    "proto_net": ProtoNet,
    "baseline_pp": BaselinePP,
    "maml": Maml,
    "matching_net": MatchingNet,
    "relation_net": RelationNet,
    "metaopt_net": MetaOptNet,
    "saml": Saml,
    "dn4": DN4,
    "frn": FRN,
    "deep_bdc": DeepBDC,
    "anil": Anil,
    "boil": Boil,
}
