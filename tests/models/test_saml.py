import math

import pytest
import torch

from metamargin.backbones.wrn28 import WideResNet
from metamargin.errors import UserError
from metamargin.losses import cross_entropy
from metamargin.methods.base import Setup
from metamargin.methods.saml import Saml

SMALL = Setup(30, 5, cross_entropy)
#: Two regions each. Their cosines are [[0.6, 0.8], [−1, 0]], and their norms 5, 2 and 1, 3.
QUERY, CLASS = torch.tensor([[3.0, 4], [-2, 0]]), torch.tensor([[1.0, 0], [0, 3]])


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("cosine", [0.6, 0.8, -1, 0]),
        ("gaussian", [1.822119, 2.225541, 0.367879, 1]),
        # With α = 2 and c = 0.5, these take 1.7, 2.1, −1.5 and 0.5.
        ("htk", [0.935409, 0.970452, -0.905148, 0.462117]),
        ("nnrk", [1.7, 2.1, 0, 0.5]),
        ("nnsk", [0.845535, 0.890903, 0.182426, 0.622459]),
    ],
)
@pytest.mark.parametrize("attention", [True, False])
def test_hand_worked_metrics(metric, expected, attention):
    relations, weights = Saml(SMALL, metric, attention, alpha=2, c=0.5).align(QUERY, CLASS)
    assert relations.flatten().tolist() == pytest.approx(expected, abs=1e-6)
    assert weights.flatten().tolist() == pytest.approx(
        [5 / 3, 5, 2 / 3, 2] if attention else [1] * 4
    )


def test_cosine_with_attention_is_the_authors_inner_product():
    queries, classes = torch.randn(2, 25, 64)
    relations, weights = Saml(Setup(84, 5, cross_entropy)).align(queries, classes)
    torch.testing.assert_close(relations * weights, queries @ classes.T / 24)


def test_a_blank_region_gives_no_nan():
    queries = torch.zeros(2, 2, requires_grad=True)
    math.prod(Saml(SMALL, "nnsk").align(queries, CLASS)).sum().backward()
    assert queries.grad.isfinite().all()


@pytest.mark.parametrize(
    ("size", "asked", "grid"), [(224, None, 10), (84, None, 5), (84, 3, 3), (30, 9, 2)]
)
def test_the_grid(size, asked, grid):
    method = Saml(Setup(size, 5, cross_entropy), grid=asked)
    assert method.embed(torch.randn(2, 3, size, size)).shape == (2, grid**2, 64)


def test_a_single_region_is_refused():
    with pytest.raises(UserError, match="Raise `image_size`"):
        Saml(Setup(29, 5, cross_entropy))


def test_wrn28_has_the_known_size():
    """36.5 million weights in Zagoruyko and Komodakis, and 25 convolutions with 3 shortcuts."""
    with torch.device("meta"):
        network = WideResNet()
        assert network(torch.empty(2, 3, 84, 84)).shape == (2, 640, 21, 21)
    assert sum(each.numel() for each in network.parameters()) == pytest.approx(36.5e6, abs=0.05e6)
    assert sum(isinstance(each, torch.nn.Conv2d) for each in network.modules()) == 28
