import math

import numpy as np
import pytest
import torch

from metamargin.catalogue import TRAINED
from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.splits import Split
from metamargin.data.transforms import Transform
from metamargin.evaluation.scoring import Scorer
from metamargin.models import saved
from metamargin.run import model_file
from metamargin.storage.files import read_record
from metamargin.theory.complexity import gaussian_complexity
from metamargin.theory.job import describe, measure
from tests.small import CPU, SHAPE, small_run, trainer, write_small_split


def measured(model, split, within_theory=True):
    test, output = Episodes.draw(split, "test", SHAPE, 2), model.with_name("measured.json")
    complexity = {"budgets": [1], "draws": 2, "examples": 12} if within_theory else None
    how = {"options": {}, "rho": 1, "episodes": 2, "complexity": complexity}
    measure({"1": str(model)}, split, test, CPU, output, **how)
    return read_record(output, "measurement")["models"]["1"], test


def test_a_linear_class_has_the_complexity_of_its_closed_form():
    """For unit vectors w and N orthonormal inputs, Γ = (2/N)·E‖γ‖, a χ distribution's mean."""
    size = 8
    inputs = torch.linalg.qr(torch.randn(12, size))[0].T

    def start():
        weight = (torch.randn(12, 1) / 4).requires_grad_()
        return [weight], lambda: inputs @ (weight / weight.norm())

    starts = (start() for _ in range(150))
    estimate, error = gaussian_complexity(starts, np.random.default_rng(0), steps=25, rate=0.15)
    exact = 2 / size * math.sqrt(2) * math.gamma((size + 1) / 2) / math.gamma(size / 2)
    assert abs(estimate - exact) < 3 * error < 0.08 * exact
    on_these_draws = (
        2 / size * np.linalg.norm(np.random.default_rng(0).normal(size=(150, size)), axis=1)
    )
    assert 0.99 * on_these_draws.mean() < estimate <= on_these_draws.mean() + 1e-6


def test_hand_worked_scores():
    scores = torch.tensor([[[2, 1.5, 0], [0, 3, 1], [4, 0, 3]]])
    found = describe(scores, EpisodeSpec(3, 1, 1), rho=1)
    assert found["error"] + found["ramp"] == pytest.approx([1 / 3, 0.5])
    assert found["multi_margin"] == pytest.approx([(0.25 + 0 + 1) / 3])
    assert (found["margins"][::50], found["score_range"]) == ([-1, 0.5, 2], [0, 4])


@pytest.mark.parametrize("name", TRAINED)
def test_every_method_is_measured_as_it_is_evaluated(name, split, tmp_path):
    run = small_run(name, "multi_margin")
    trainer(run, tmp_path, split).train_to([1])
    record, test = measured(model_file(tmp_path, 1), split, run.info.within_theory)
    method, _ = saved.load(model_file(tmp_path, 1))
    accuracies = Scorer(split, test, Transform(run.image_size), CPU).accuracies(method)
    assert record["test"]["query"]["error"] == pytest.approx(1 - accuracies / 100)
    assert record["train"]["support"]["margins"] != record["train"]["query"]["margins"]
    assert ("chain" in record) == (name == "saml")
    if run.info.within_theory:
        assert 0 < record["complexity"]["task"][0] < 2 * record["b"]


def test_test_classes_enter_no_transfer_bound(split, tmp_path):
    trainer(small_run(), tmp_path, split).train_to([1])
    other = Split.open(write_small_split(tmp_path / "other", test_seed=1))
    first, second = (measured(model_file(tmp_path, 1), each)[0] for each in (split, other))
    assert first.pop("test") != second.pop("test")
    assert first == second
