"""Each method against what its authors' code computes. See tests/checks/README.md."""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from metamargin.data.episodes import EpisodeSpec
from metamargin.losses import cross_entropy
from metamargin.methods import _fitting, baseline_pp
from metamargin.methods.base import Setup, unit
from metamargin.methods.maml import Maml
from metamargin.methods.matching_net import MatchingNet
from metamargin.methods.metaopt_net import MetaOptNet
from metamargin.methods.proto_net import ProtoNet
from metamargin.methods.relation_net import RelationNet
from metamargin.methods.saml import Saml

SETUP = Setup(image_size=84, outputs=3, loss=cross_entropy)
RENAMES = [
    (r"block(\d)", lambda match: f"backbone.{int(match[1]) - 1}"),
    (r"conv\.weight", "weight"),
    (r"conv\.bias", "mean"),
    (r"norm\.weight", "scale"),
    (r"norm\.bias", "shift"),
    ("relation1", "first"),
    ("relation2", "second"),
    ("linear1", "judge.0"),
    ("linear2", "judge.2"),
    ("linear", "head"),
    ("query_lstm_cell", "query_lstm"),
]


SAML_RENAMES = [(r"linear(\d)", lambda match: f"mlp.{2 * int(match[1]) - 2}"), *RENAMES]


def renamed(name, renames):
    for pattern, replacement in renames:
        name = re.sub(pattern, replacement, name)
    return name


class Check:
    def __init__(self, name, renames=RENAMES):
        self.our_name = partial(renamed, renames=renames)
        self.file = json.loads((Path(__file__).parents[1] / "checks" / f"{name}.json").read_text())
        self.expected = self.file["expected"]
        self.arrays = {
            key: torch.from_numpy(
                entry["offset"]
                + entry["scale"]
                * np.random.RandomState(entry["seed"]).standard_normal(entry["shape"])
            )
            for key, entry in self.file["arrays"].items()
        }
        shape = EpisodeSpec(self.file["way"], self.file["shot"], self.file["query"])
        self.labels = torch.from_numpy(shape.support_labels).double()
        self.truth = torch.from_numpy(shape.query_labels)
        self.raw = self.arrays.get("images", self.arrays.get("features")).requires_grad_()
        halves = self.raw.split([shape.shot, shape.query], dim=1)
        self.inputs = torch.cat([half.flatten(0, 1) for half in halves])

    def load(self, method):
        """A bias ahead of batch normalisation only offsets the running mean."""
        given = {
            self.our_name(key): -array if key.endswith("conv.bias") else array
            for key, array in self.arrays.items()
        }
        method.double().load_state_dict(given, strict=False)
        assert {name for name, _ in method.named_parameters()} - {"scale"} <= given.keys()
        return method

    def scores(self, scores, key="scores"):
        np.testing.assert_allclose(scores.detach(), self.expected[key], rtol=1e-8, atol=1e-6)

    def training(self, method, key="gradient_norms", offset=0):
        scores = method(self.inputs, self.labels)
        self.scores(scores + offset)
        loss = method.loss(scores, self.truth)
        assert loss.item() == pytest.approx(self.expected["cross_entropy"], abs=1e-6)
        loss.backward()
        tensors = dict(method.named_parameters(), features=self.raw)
        norms = {
            name: tensors[self.our_name(name)].grad.norm().item() for name in self.expected[key]
        }
        assert norms == pytest.approx(self.expected[key], rel=1e-8, abs=1e-6)


def test_proto_net():
    check = Check("proto_net")
    method = check.load(ProtoNet(SETUP))
    check.training(method)
    check.scores(method.eval()(check.inputs, check.labels), "scores_in_eval_mode_afterwards")


def test_relation_net():
    check = Check("relation_net")
    method, bias = check.load(RelationNet(SETUP)), check.arrays["linear2.bias"]
    check.training(method, offset=bias)
    check.scores(method.eval()(check.inputs, check.labels) + bias, "scores_in_eval_mode_afterwards")


@pytest.mark.parametrize("first_order", [False, True])
def test_maml(first_order):
    check = Check("maml")
    key = "first_order_gradient_norms" if first_order else "gradient_norms"
    check.training(check.load(Maml(SETUP, first_order=first_order)), key)


def test_matching_net():
    check, method = Check("matching_net"), MatchingNet(Setup(16, 3, cross_entropy))
    method.backbone = nn.Identity()
    method.support_lstm = nn.LSTM(16, 16, batch_first=True, bidirectional=True)
    method.query_lstm = nn.LSTMCell(32, 16)
    check.training(check.load(method))


@pytest.mark.parametrize("name", ["metaopt_net", "metaopt_net_small_features"])
def test_metaopt_net(name):
    check, method = Check(name), MetaOptNet(SETUP)
    method.backbone = nn.Identity()
    check.training(check.load(method))


def test_saml():
    check = Check("saml", SAML_RENAMES)
    method = check.load(Saml(Setup(224, 3, cross_entropy)))
    check.training(method, offset=check.arrays["linear4.bias"])


def test_baseline_pp():
    check = Check("baseline_pp")
    support, queries = unit(check.inputs.detach()[None]).split([9, 6], dim=1)
    start = check.arrays["head.direction"], check.arrays["head.length"]
    check.scores(baseline_pp.head_scores(queries, *start)[0], "scores_before_fitting")
    random = np.random.RandomState(check.file["order_seed"])
    orders = [torch.from_numpy(random.permutation(9)) for _ in range(_fitting.PASSES)]
    head = _fitting.fit_by_sgd(
        support, check.labels.argmax(1), start, orders, cross_entropy, baseline_pp.head_scores
    )
    check.scores(baseline_pp.head_scores(queries, *head)[0])
