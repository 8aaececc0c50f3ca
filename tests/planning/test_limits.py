"""Sizes and counts beyond any real use are refused, and a wrong key gets no misleading advice."""

from pathlib import Path

import pytest
import torch

import metamargin
from metamargin.cli.launcher import _targets_first
from metamargin.errors import UserError
from metamargin.planning.planner import Planner

pytestmark = pytest.mark.usefixtures("workdir")
BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 30}]\n" for i in range(9))


def study(text):
    return f"studies: {{mine: {{{text}}}}}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (study("image_size: 100000"), "image_size: must be at most 2,048"),
        (study("test_episodes: 1e9"), "test_episodes: must be at most 1,000,000"),
        (study("train_episodes: 1e30"), r"train_episodes: must be at most 100,000,000, not 1e\+30"),
        (study("way: 1e6"), "way: must be at most 10,000"),
        (study("way: 1000, query: 1000"), "the limit is 20,000"),
        (study("way: 100, test_episodes: 900000"), "test_episodes: with 100 classes"),
        (study(f"seeds: {[*range(1001)]}"), "seeds has more than 1,000 items"),
        (study(f"seeds: {[*range(1000)]}"), "more than 20,000 runs"),
        (study(f"learning_rate: {'9' * 400}"), "learning_rate has more than 30 digits"),
        (study(f"way: {'9' * 5000}"), "not valid YAML"),
        (BOMB, "more than 200,000 values"),
        ("a: " + "[" * 5000 + "]" * 5000, "more than 20 levels"),
        ("a: &a [*a]", "holds itself"),
        (study("rotations: true"), "rotations: unknown key. Choose from"),
        ("datasets: {cub: {rotations: true}}", "rotations: unknown key. Choose from: .*source"),
        (study("optimiser: sgd"), "Did you mean 'optimizer'"),
    ],
    ids=lambda each: each[:30],
)
def test_it_is_refused_with_its_limit(text, message):
    Path("mine.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        Planner({}, [Path("mine.yaml")])


def test_metaoptnet_refuses_a_support_that_its_solver_cannot_hold():
    method, labels = metamargin.build("metaopt_net", image_size=16), torch.eye(500).repeat(5, 1)
    with pytest.raises(UserError, match="--method logistic"):
        method.score(torch.ones(1, 2500, 64), labels, torch.ones(1, 1, 64))


def test_a_study_may_follow_the_config_files():
    for name in ("a.yaml", "b"):
        Path(name).write_text("study: demo")
    files = ["--configfile", "a.yaml", "b"]
    assert _targets_first([*files, "mine", "-c", "1"]) == ["mine", *files, "-c", "1"]
