"""The options and titles of losses and backbones, and losses that see features or have weights."""

import json
import re
from pathlib import Path

import pytest
import torch

from metamargin.errors import UserError
from metamargin.models import building, saved
from metamargin.models.criterion import scores_and_loss
from metamargin.planning import study_v1
from metamargin.run import model_file
from tests.small import SHAPE, outcome, small_run, trainer

LOSS = """
title = "Scaled"
def loss(scores, labels, scale=2.0, *, mean=True):
    return scale * scores.mean()
"""
BACKBONE = """
from torch import nn
from metamargin.losses import titled
@titled("Thin & flat")
def backbone(width=4):
    return nn.Conv2d(3, width, 3)
"""
METHOD = """
from metamargin.methods.proto_net import ProtoNet
class Mine(ProtoNet):
    def __init__(self, setup, heat=1): ...
"""
CENTRES = """
import torch
class Centres(torch.nn.Module):
    def __init__(self, width, classes, weight=1.0):
        super().__init__()
        self.centres, self.weight = torch.nn.Parameter(torch.zeros(classes, width)), weight
    def forward(self, scores, labels, features):
        pull = (features - self.centres[labels]).square().mean()
        return torch.nn.functional.cross_entropy(scores, labels) + self.weight * pull
"""


def test_options_reach_the_loss_and_the_backbone(plan):
    (run,) = plan(LOSS, kind="losses", options={"mine": {"scale": "1e1"}})
    assert building.build(run, 5, "float32").loss(torch.ones(2, 2), torch.arange(2)) == 10
    (run,) = plan(BACKBONE, kind="backbones", options={"mine": {"width": 7}})
    assert building.build(run, 5, "float32").width == 7


def test_an_option_is_in_the_name_only_of_the_runs_that_it_changes(plan):
    def names(**options):
        runs = plan(
            LOSS, kind="losses", losses=["cross_entropy", "mine"], options={"mine": options}
        )
        return [run.name for run in runs]

    assert names() == names(scale=2) and names(scale=3) == names(scale=3.0)
    assert names()[0] == names(scale=3)[0] and names()[1] != names(scale=3)[1]


def test_a_variant_sets_a_losss_options(plan):
    variants = {"proto_net": {"a": {}, "b": {"options": {"mine": {"scale": 5}}}}}
    runs = plan(LOSS, kind="losses", options={"mine": {"mean": False}}, variants=variants)
    assert [run.loss_options for run in runs] == [{"mean": False}, {"mean": False, "scale": 5}]


@pytest.mark.parametrize(
    ("source", "kind", "options", "message"),
    [
        (LOSS, "losses", {"scael": 1}, "options.mine.scael: unknown key. Did you mean 'scale'?"),
        (LOSS, "losses", {"scale": "big"}, "options.mine.scale: must be a number"),
        (LOSS, "losses", {"mean": 1}, "must be true or false"),
        ("def loss(scores, labels, margin): ...", "losses", {}, "or call it `rho`"),
        ("def loss(scores, labels, rho): ...", "losses", {"rho": 1}, "the study's `rhos`"),
        (CENTRES, "losses", {"wait": 1}, "options.mine.wait: unknown key"),
        (BACKBONE, "backbones", {"widht": 1}, "Did you mean 'width'?"),
        ("def backbone(): ...", "backbones", {"a": 1}, "It takes no options"),
        ("def backbone(depth): ...", "backbones", {}, "mine.depth: this parameter has no default"),
        (METHOD, "methods", {"heet": 1}, "Did you mean 'heat'?"),
        (METHOD.replace("__init__", "other"), "methods", {"heat": 1}, "It takes no options"),
    ],
)
def test_an_option_that_does_not_fit_is_refused_in_planning(plan, source, kind, options, message):
    with pytest.raises(UserError, match=re.escape(message)):
        plan(source, kind=kind, options={"mine": options})


@pytest.mark.parametrize(
    "source", [METHOD.replace("heat=1", "**more"), "import other\nclass Mine(other.Base): ..."]
)
def test_a_method_that_may_take_any_option_is_given_it(plan, source):
    assert plan(source, options={"mine": {"b": 1}})[0].options == {"b": 1}


def test_each_kind_has_a_title(study_with):
    assert study_with(LOSS, kind="losses").cells[0].loss_info.title == "Scaled"
    variants = {"proto_net": {"": {}, "b": {"learning_rate": 0.01}}}
    study = study_with(BACKBONE, kind="backbones", variants=variants)
    titles = [cell.info.title for cell in study.cells]
    assert titles == ["ProtoNet (Thin & flat)", "ProtoNet (b, Thin & flat)"]


@pytest.mark.parametrize("name", ["proto_net", "metaopt_net"])
def test_a_loss_sees_the_features_of_queries_and_support(name):
    source = """def loss(scores, labels, features, support, support_labels):
    return features[1].sum() + 10 * support[support_labels == 2].sum()"""
    method = building.build(small_run(name, "mine", plugins={"loss": source}), 3, "float32").eval()
    images, known = torch.randn(12, 3, 22, 22), torch.tensor(SHAPE.support_labels)
    labels = torch.tensor(SHAPE.query_labels)
    _, loss = scores_and_loss(method, lambda: method(images, known), labels, known)
    features = method.embed(images)
    torch.testing.assert_close(loss, features[7].sum() + 10 * features[:6][known[:, 2] > 0].sum())


def test_a_losss_weights_train_resume_and_are_saved(split, tmp_path):
    run = small_run("baseline_pp", "mine", plugins={"loss": CENTRES})
    trainer(run, tmp_path / "a", split).train_to([2])
    for budget in (1, 2):
        trainer(run, tmp_path / "b", split).train_to([budget])
    assert outcome(tmp_path / "a", 2) == outcome(tmp_path / "b", 2)
    centres = saved.load(model_file(tmp_path / "a", 2))[0].state_dict()["criterion.loss.centres"]
    assert centres.shape == (8, 64) and centres.abs().sum() > 0


def test_such_a_loss_is_refused_for_a_method_that_adapts_its_backbone(plan):
    with pytest.raises(UserError, match="MAML adapts its backbone"):
        plan(CENTRES, kind="losses", methods=["maml"])


@pytest.mark.parametrize(
    ("method", "given", "named"),
    [
        ("bd_cspn", {"features": "unit"}, {"features": "unit"}),
        ("bd_cspn", {"features": "centred"}, {}),
        ("finetune", {"features": "raw", "steps": 100, "temperature": 1}, {"steps": 100}),
        ("laplacian_shot", {"neighbours": 2, "weight": 0.7}, {"neighbours": 2}),
        ("transductive_finetune", {"features": "unit"}, {"features": "unit"}),
    ],
)
def test_an_old_export_names_its_records_by_the_defaults_of_its_day(method, given, named):
    path = Path(__file__).parents[1] / "stored/0.1-second/exported/study.json"
    record = json.loads(path.read_bytes())
    record["settings"]["methods"].append(method)
    record["settings"]["options"][method] = given
    cell = next(cell for cell in study_v1.resolved(record).cells if cell.row.method == method)
    assert cell.candidates[0].options == named
