"""With the same weights, each method computes what its plain PyTorch version does."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.plain import svm
from benchmarks.plain.layers import multi_margin
from benchmarks.plain.methods import METHODS, CosineHead
from metamargin import catalogue
from metamargin.models import building
from tests.small import small_run

SIZE, WAY, RHO = 32, 3, 2.0
SUPPORT_LABELS = QUERY_LABELS = torch.arange(WAY).repeat_interleave(2)
LOSSES = {"cross_entropy": F.cross_entropy, "multi_margin": partial(multi_margin, rho=RHO)}
#: Errors allowed, relative to a tensor's norm. Only float32 takes the compiled kernels.
TOLERANCES = {torch.float64: 1e-7, torch.float32: 2e-3}

both_losses = pytest.mark.parametrize("loss", LOSSES)
both_types = pytest.mark.parametrize("dtype", TOLERANCES, ids=str)


@pytest.fixture(autouse=True)
def _converged_solver(monkeypatch):
    monkeypatch.setattr(svm, "ITERATIONS", 40)


def twins(name, loss, dtype, size=SIZE):
    """Our method, the plain one in float64, and their parameters in pairs."""
    run = small_run(name, loss, image_size=size, rho=RHO if loss == "multi_margin" else None)
    ours = building.build(run, WAY, "float32").to(dtype)
    plain = METHODS[name](size, WAY, LOSSES[loss]).double().requires_grad_(False)
    left_out = set()
    for layer in plain.modules():
        if isinstance(layer, nn.Sequential) and isinstance(layer[0], nn.Conv2d):
            convolution, norm = (x for x in layer if isinstance(x, nn.Conv2d | nn.BatchNorm2d))
            left_out.add(convolution.bias)
            norm.weight.uniform_(0.5, 1.5)
            norm.bias.normal_(0, 0.2)
            if norm.track_running_stats:  # so that it cancels the bias in evaluation too
                norm.running_mean.copy_(convolution.bias)
    if name == "relation_net":
        left_out.add(plain.relation[-1].bias.zero_())
    if name == "saml":
        left_out.add(plain.mlp[-1].bias.zero_())
    shared = [each for each in plain.parameters() if each not in left_out]
    pairs = list(zip(ours.parameters(), shared, strict=True))
    for our, their in pairs:
        assert our.shape == their.shape
        our.detach().copy_(their)
    return ours, plain.requires_grad_(), pairs


def episode(size=SIZE):
    return torch.randn(2, len(SUPPORT_LABELS), 3, size, size, dtype=torch.float64)


def our_scores(method, support, queries, dtype):
    return method(torch.cat([support, queries]).to(dtype), F.one_hot(SUPPORT_LABELS).to(dtype))


def assert_near(ours, plain, floor=0.0):
    assert ours.shape == plain.shape
    assert (ours - plain).norm() <= TOLERANCES[ours.dtype] * max(plain.norm(), floor)


def test_every_plain_version_is_of_a_method():
    assert METHODS.keys() <= catalogue.METHODS.keys()


@both_types
@both_losses
@pytest.mark.parametrize("name", METHODS)
def test_training_scores_and_gradients(name, loss, dtype):
    ours, plain, pairs = twins(name, loss, dtype)
    support, queries = episode()
    if plain.pretrains:
        scores, expected = ours.classify(queries.to(dtype)), plain.classify(queries)
    else:
        scores = our_scores(ours, support, queries, dtype)
        expected = plain(support, SUPPORT_LABELS, queries)
    assert_near(scores, expected)

    ours.loss(scores, QUERY_LABELS).backward()
    plain.loss(expected, QUERY_LABELS).backward()
    largest = max(their.grad.norm() for _, their in pairs)
    assert largest > 0
    for our, their in pairs:
        # Some gradients are zero but for rounding.
        assert_near(our.grad, their.grad, floor=1e-3 * largest)


@both_types
@pytest.mark.parametrize("name", [name for name in METHODS if not METHODS[name].pretrains])
@torch.no_grad()
def test_evaluation_scores_after_a_training_batch(name, dtype):
    ours, plain, _ = twins(name, "cross_entropy", dtype)
    for training in (True, False):
        support, queries = episode()
        scores = our_scores(ours.train(training), support, queries, dtype)
        assert_near(scores, plain.train(training)(support, SUPPORT_LABELS, queries))


@both_types
@torch.no_grad()
def test_relation_net_on_maps_large_enough_to_go_unpadded(dtype):
    ours, plain, _ = twins("relation_net", "cross_entropy", dtype, size=46)
    support, queries = episode(size=46)
    assert_near(our_scores(ours, support, queries, dtype), plain(support, SUPPORT_LABELS, queries))


@both_types
@both_losses
@torch.no_grad()
def test_heads_fitted_together_are_those_fitted_one_at_a_time(loss, dtype):
    ours, plain, _ = twins("baseline_pp", loss, dtype)
    examples, width = len(SUPPORT_LABELS), ours.width
    support, queries = torch.rand(2, 2, examples, width, dtype=torch.float64)
    scores = ours.score(support.to(dtype), F.one_hot(SUPPORT_LABELS).to(dtype), queries.to(dtype))

    random = np.random.RandomState(0)  # the draw that our method gives every episode
    start = torch.tensor(random.uniform(-1, 1, (WAY, width)) / width**0.5)
    orders = [torch.tensor(random.permutation(examples)) for _ in range(100)]
    for index in range(len(support)):
        head = CosineHead(start)
        plain.fit(head, support[index], SUPPORT_LABELS, orders)
        assert_near(scores[index], head(queries[index]))
