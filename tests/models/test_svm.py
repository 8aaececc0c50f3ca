import pytest
import torch

from metamargin import kernels
from metamargin.kernels import svm
from metamargin.kernels.svm import C, solve_svm


def problem(way, shot, scale, episodes=8, width=40):
    features = scale * torch.randn(episodes, way * shot, width, dtype=torch.float64).relu()
    return features, torch.eye(way, dtype=torch.float64).repeat_interleave(shot, 0)


def test_hand_worked_example():
    identity = torch.eye(5, dtype=torch.float64)
    torch.testing.assert_close(solve_svm(identity[None], identity)[0], 0.125 * identity - 0.025)


@pytest.mark.parametrize("scale", [0, 0.01, 1, 30])
@pytest.mark.parametrize(("way", "shot"), [(2, 1), (5, 5), (5, 20), (12, 2)])
def test_the_solution_is_optimal(way, shot, scale):
    """Feasible, and no point of the feasible set lies downhill of it (the Frank-Wolfe gap)."""
    features, labels = problem(way, shot, scale, episodes=4)
    features[:, 1] = features[:, 0]  # a duplicate image makes the Gram matrix singular
    gram = features @ features.mT
    alpha = solve_svm(gram, labels)
    slack, slope = C * labels - alpha, labels - gram @ alpha - alpha
    assert slack.min() >= 0
    assert alpha.sum(2).abs().max() < 1e-10
    assert ((slope * slack).sum(2) - C * slope.amin(2)).max() < 1e-8


@pytest.mark.parametrize("scale", [0.2, 2])
def test_the_gradient_matches_finite_differences(scale):
    features, labels = problem(3, 2, scale, episodes=1, width=4)
    features += 0.1 * torch.randn_like(features)
    assert torch.autograd.gradcheck(
        lambda z: solve_svm(z @ z.mT, labels), features.requires_grad_()
    )


@pytest.mark.parametrize("scale", [0, 0.01, 1, 30])
@pytest.mark.parametrize(("way", "shot", "width"), [(2, 1, 40), (5, 5, 1600), (5, 20, 40)])
def test_a_gpus_fixed_number_of_iterations_gives_the_same_solution_and_gradient(
    way, shot, width, scale, monkeypatch
):
    features, labels = problem(way, shot, scale, episodes=4, width=width)
    weights = torch.randn(4, *labels.shape)

    def solve():
        gram = (features @ features.mT).requires_grad_()
        alpha = solve_svm(gram, labels)
        return alpha, *torch.autograd.grad((alpha * weights).sum(), gram)

    converged = solve()
    monkeypatch.setattr(svm, "_can_wait", lambda *_, **__: False)
    for found, expected, tolerance in zip(solve(), converged, (1e-5, 1e-2), strict=True):
        assert (found - expected).norm() <= tolerance * expected.norm() + 1e-12


def interpreted_slowly(*values):
    return pytest.param(*values, marks=[] if torch.cuda.is_available() else pytest.mark.slow)


@pytest.mark.parametrize(
    ("way", "shot", "scale", "episodes", "checked"),
    [
        (3, 1, 1, 2, True),
        interpreted_slowly(2, 1, 0, 1, False),
        interpreted_slowly(4, 4, 0.01, 1, False),
        interpreted_slowly(5, 5, 30, 1, False),
    ],
)
def test_tritons_steps_give_the_same_solution_and_gradient(
    way, shot, scale, episodes, checked, monkeypatch
):
    pytest.importorskip("triton")
    features, labels = problem(way, shot, scale, episodes)
    features[:, 1] = features[:, 0]
    weights = torch.randn(episodes, *labels.shape)

    def solve(device):
        gram = (features @ features.mT).requires_grad_()
        alpha = solve_svm(gram.to(device), labels.to(device)).cpu()
        return alpha, *torch.autograd.grad((alpha * weights).sum(), gram)

    converged = solve("cpu")
    monkeypatch.delattr(svm, "_iterate")
    monkeypatch.setattr(svm, "_can_wait", lambda *_, **__: checked)
    with kernels.using(kernels.TRITON):
        fused = solve("cuda" if torch.cuda.is_available() else "cpu")
    for found, expected, tolerance in zip(fused, converged, (1e-5, 1e-2), strict=True):
        assert (found - expected).norm() <= tolerance * expected.norm() + 1e-12
