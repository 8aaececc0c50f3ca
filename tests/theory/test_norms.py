import math

import pytest
import torch
import torch.nn.functional as F

from metamargin.backbones.conv4 import ConvBlock
from metamargin.models import building
from metamargin.theory.norms import chain_norms, convolution_norms, folded, matrix_norms
from tests.small import small_run


def unrolled(layer, shape):
    """The matrix of an affine map, with a row per output."""
    basis = torch.eye(math.prod(shape)).view(-1, *shape)
    return (layer(basis) - layer(0 * basis[:1])).flatten(1).T


def test_a_hand_worked_matrix():
    assert matrix_norms(torch.tensor([[3.0, 4], [6, 8]])) == pytest.approx((125**0.5, 15))


@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize("side", [3, 4, 7])
def test_a_convolutions_norms_bound_those_of_its_matrix(side, padding):
    kernel = torch.randn(4, 2, 3, 3)
    matrix = unrolled(lambda x: F.conv2d(x, kernel, padding=padding), (2, side, side))
    spectral, units = convolution_norms(kernel, len(matrix) // 4)
    exact, exact_units = torch.linalg.svdvals(matrix)[0].item(), matrix.norm(dim=1).sum().item()
    assert exact <= spectral <= 3.0001 * exact
    assert units > exact_units if padding else units == pytest.approx(exact_units)


def test_a_flat_kernel_all_but_reaches_the_bound():
    kernel = torch.ones(1, 1, 3, 3)
    exact = torch.linalg.svdvals(unrolled(lambda x: F.conv2d(x, kernel), (1, 20, 20)))[0]
    assert 0.98 * 9 < exact <= convolution_norms(kernel, 18**2)[0] == pytest.approx(9)


@torch.no_grad()
def test_the_normalisation_is_folded_in():
    block = ConvBlock(2, padding=0, pool=False).eval()
    block.scale.normal_()
    block.var.uniform_(0.1, 2)
    block.shift.fill_(30)  # so that the ReLU lets everything through
    expected = unrolled(lambda x: F.conv2d(x, folded(block)), (2, 4, 4))
    torch.testing.assert_close(unrolled(block, (2, 4, 4)), expected, atol=1e-4, rtol=0)


def test_samls_eight_layers():
    method = building.build(small_run("saml", image_size=34), 3, "float32").eval()
    found = chain_norms(method.chain(), torch.full((2, 3, 34, 34), 2.0))
    rows = [folded(block).flatten(1).norm(dim=1).sum().item() for block in method.backbone]
    positions = [units / each for units, each in zip(found["unit_norms"], rows, strict=False)]
    assert positions == pytest.approx([32**2, 14**2, 5**2, 3**2])
    exact = [torch.linalg.svdvals(layer.weight)[0].item() for layer in method.mlp[::2]]
    assert found["spectral_norms"][4:] == pytest.approx(exact, rel=1e-5)
    assert (found["width"], found["image_norm"]) == pytest.approx((64 * 32**2, 2 * 34 * 3**0.5))
