import math

import pytest
import torch
import torch.nn.functional as F

from metamargin.losses import cross_entropy, multi_margin, ramp

SCORES = torch.tensor([[2.0, 1.5, 0.0]])


@pytest.mark.parametrize(
    ("label", "rho", "psi", "phi"),
    [
        (0, 1, 0.25, 0.5),
        (0, 0.5, 0, 0),
        (0, 4, (0.875 + 0.5) / 2, 0.875),
        (1, 1, (1.5 + 0) / 2, 1),
        (2, 2, (2 + 1.75) / 2, 1),
    ],
)
def test_hand_worked_values(label, rho, psi, phi):
    assert multi_margin(SCORES, torch.tensor([label]), rho).item() == pytest.approx(psi)
    assert ramp(SCORES, torch.tensor([label]), rho).item() == pytest.approx(phi)


def test_hand_worked_cross_entropy():
    assert cross_entropy(SCORES, torch.tensor([0])).item() == pytest.approx(0.554957, abs=1e-6)


def test_hand_worked_gradient():
    scores = SCORES.clone().requires_grad_()
    multi_margin(scores, torch.tensor([0]), 1).backward()
    assert scores.grad.tolist() == [[-0.5, 0.5, 0]]


@pytest.mark.parametrize("rho", [0.1, 1, 10])
def test_pytorchs_loss_differs_by_the_known_factor(rho):
    scores, labels = torch.randn(40, 5), torch.randint(5, (40,))
    theirs = F.multi_margin_loss(scores, labels, margin=rho)
    torch.testing.assert_close(multi_margin(scores, labels, rho) * rho * 4 / 5, theirs)


@pytest.mark.parametrize("way", [2, 5, 20])
def test_error_is_under_ramp_is_under_scaled_multi_margin(way):
    for rho in torch.logspace(-1, 1, 30).tolist():
        scores, labels = 3 * torch.randn(1, way), torch.randint(way, (1,))
        scores[0, labels] += 3
        error, phi = (scores.argmax(1) != labels).item(), ramp(scores, labels, rho).item()
        assert error <= phi <= (way - 1) * multi_margin(scores, labels, rho).item() + 1e-6


@pytest.mark.parametrize("loss", [multi_margin, ramp])
@pytest.mark.parametrize("rho", [0, -1, math.nan, math.inf])
def test_rho_must_be_positive(loss, rho):
    with pytest.raises(ValueError, match="rho"):
        loss(SCORES, torch.tensor([0]), rho)


def test_labels_must_match_scores():
    with pytest.raises(ValueError, match=r"\(4, 3\) and \(2,\)"):
        multi_margin(torch.zeros(4, 3), torch.tensor([0, 1]), 1)


@pytest.mark.parametrize("loss", [multi_margin, ramp])
def test_a_broken_score_is_not_hidden(loss):
    assert loss(torch.tensor([[1.0, math.nan, 0.0]]), torch.tensor([0]), 1).isnan()
