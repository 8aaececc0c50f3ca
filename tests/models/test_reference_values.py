"""Each method against what its authors' code computes. See tests/checks/README.md."""

import json
import re
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import metamargin
from benchmarks.all_way import texts_like
from metamargin.backbones import resnet12
from metamargin.data.episodes import EpisodeSpec
from metamargin.evaluation.scoring import choose_options
from metamargin.losses import cross_entropy
from metamargin.methods import _fitting, baseline, baseline_pp
from metamargin.methods.anil import Anil
from metamargin.methods.base import Setup, unit
from metamargin.methods.boil import Boil
from metamargin.methods.maml import Maml
from metamargin.methods.matching_net import MatchingNet
from metamargin.methods.metaopt_net import MetaOptNet
from metamargin.methods.proto_net import ProtoNet
from metamargin.methods.relation_net import RelationNet
from metamargin.methods.saml import Saml
from metamargin.models import building
from metamargin.models.criterion import scores_and_loss
from tests.small import small_run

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

    def scores(self, scores, key="scores", atol=1e-6):
        np.testing.assert_allclose(scores.detach(), self.expected[key], rtol=1e-8, atol=atol)

    def orders(self):
        """The order of the support in each pass of fitting a head."""
        random = np.random.RandomState(self.file["order_seed"])
        return torch.tensor(
            np.array([random.permutation(len(self.labels)) for _ in range(_fitting.PASSES)])
        )

    def on_features(self, name, **options):
        """A method at its defaults but for `options`, which takes its inputs for features."""
        method = building.build(small_run(name, options=options), 3, "float32").double()
        method.backbone, method.centre = nn.Identity(), self.arrays.get("centre")
        return method

    def on_maps(self, name, **options):
        """The same, for a method whose weights depend on the shape of its maps."""
        channels, side, _ = self.inputs.shape[1:]
        backbone = nn.Conv2d(3, channels, 17 - side)
        method = metamargin.build(name, backbone=backbone, image_size=16, options=options)
        method.backbone = nn.Identity()
        return method.double()

    def scored_by(self, name, **options):
        return self.on_features(name, **options)(self.inputs.detach(), self.labels)

    def training(self, method, key="gradient_norms", offset=0, atol=1e-6):
        scores = method(self.inputs, self.labels)
        self.scores(scores + offset, atol=atol)
        loss = method.loss(scores, self.truth)
        assert loss.item() == pytest.approx(self.expected["cross_entropy"], abs=atol)
        loss.backward()
        tensors = dict(method.named_parameters(), features=self.raw)
        norms = {
            name: tensors[self.our_name(name)].grad.norm().item() for name in self.expected[key]
        }
        assert norms == pytest.approx(self.expected[key], rel=1e-8, abs=atol)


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
    labels, orders = check.labels.argmax(1), check.orders()
    head = _fitting.fit_by_sgd(
        support, labels, start, orders, cross_entropy, baseline_pp.head_scores
    )
    check.scores(baseline_pp.head_scores(queries, *head)[0])


def test_baseline(monkeypatch):
    check = Check("baseline")
    start = check.arrays["head.weight"], check.orders()
    monkeypatch.setattr(baseline, "random_start", lambda *_: start)
    check.scores(check.scored_by("baseline"))


def test_meta_baseline():
    check = Check("meta_baseline")
    check.training(check.on_features("meta_baseline"), atol=1e-4)  # we add 1e-5 to each norm


def test_ridge_as_r2d2():
    check = Check("r2d2")
    check.training(check.on_features("ridge", r2d2=True))


def test_feat_on_its_authors_backbone():
    check = Check("feat", [("attention.output", "output.0"), *RENAMES])
    options = {"contrastive_temperature": 16, "balance": 1}
    run = small_run("feat", image_size=84, backbone="conv4_pooled", options=options)
    method = building.build(run, 3, "float32").double()
    projections = [check.arrays[f"attention.{part}"] for part in ("queries", "keys", "values")]
    given = {check.our_name(key): array for key, array in check.arrays.items()}
    method.load_state_dict(given | {"project.weight": torch.cat(projections)}, strict=False)
    method.dropout.eval()
    method.output.eval()

    scores, loss = scores_and_loss(
        method, lambda: method(check.inputs, check.labels), check.truth, check.labels
    )
    check.scores(scores)
    check.scores(loss, "loss")
    loss.backward()
    for name, norm in check.expected["gradient_norms"].items():
        assert method.get_parameter(check.our_name(name)).grad.norm().item() == pytest.approx(norm)


def test_dn4():
    check = Check("dn4")
    check.training(check.on_maps("dn4"))


@pytest.mark.parametrize("name", ["frn", "frn_wide"])
def test_frn(name):
    check = Check(name)
    method = check.on_maps("frn")
    weights = {"alpha": method.log_penalty, "beta": method.log_gain, "gamma": method.scale}
    for key, weight in weights.items():
        weight.data = check.arrays[key][0]

    scores, loss = scores_and_loss(
        method, lambda: method(check.inputs, check.labels), check.truth, check.labels
    )
    check.scores(scores)
    check.scores(loss, "loss")
    auxiliary = loss - method.loss(scores, check.truth)
    (grad,) = torch.autograd.grad(auxiliary, check.raw, retain_graph=True)
    check.scores(auxiliary, "auxiliary_loss", atol=1e-12)
    check.scores(grad.norm(), "auxiliary_gradient_norm", atol=1e-12)
    loss.backward()
    norms = {key: x.grad.norm().item() for key, x in (weights | {"features": check.raw}).items()}
    assert norms == pytest.approx(check.expected["gradient_norms"])


@pytest.mark.parametrize(
    ("name", "options"), [("deep_bdc", {}), ("deep_bdc_one_shot_reduced", {"channels": 5})]
)
def test_deep_bdc(name, options):
    check = Check(name, [("temperature", "log_temperature")])
    method = check.on_maps("deep_bdc", **options)
    method.load_state_dict(check.arrays, strict=False)
    check.training(method)


def test_anil():
    check, method = Check("anil"), Anil(Setup(16, 3, cross_entropy))
    method.backbone, method.head = nn.Identity(), nn.Linear(16, 3)
    check.training(check.load(method))
    with torch.no_grad():
        check.scores(method.eval()(check.inputs, check.labels), "scores_in_eval_mode")


def test_boil():
    check = Check("boil")
    check.training(check.load(Boil(Setup(32, 3, cross_entropy))))


@pytest.mark.parametrize("key", ["wide", "narrow"])
@torch.no_grad()
def test_resnet12(key):
    check, network = Check("resnet12"), resnet12.backbone(narrow=key == "narrow").double()
    random = np.random.RandomState(check.file["weight_seed"])
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.copy_(torch.from_numpy(random.random_sample(layer.weight.shape) - 0.5))
    check.scores(network(check.inputs).mean((2, 3))[:, -4:], key)


def test_simple_shot():
    check = Check("simple_shot")
    check.scores((-2 * check.scored_by("simple_shot")).sqrt(), "distances")


def test_logistic():
    check = Check("logistic")
    check.scores(check.scored_by("logistic").softmax(1), "probabilities", atol=1e-3)


@pytest.mark.parametrize(
    ("options", "key"), [({}, "probabilities_at_0.5"), ({"weight": 1}, "probabilities_at_1")]
)
def test_laplacian_shot(options, key):
    check = Check("laplacian_shot")
    check.scores(check.scored_by("laplacian_shot", **options).softmax(1), key)


def test_pt_map():
    check = Check("pt_map")
    check.scores(check.scored_by("pt_map").exp(), "probabilities", atol=1e-3)


@pytest.mark.parametrize(
    "name", ["tim", "transductive_finetune", "alpha_tim", "alpha_tim_one_shot"]
)
def test_a_head_that_adam_fits(name):
    check = Check(name)
    check.scores(check.scored_by(name.removesuffix("_one_shot")))


@pytest.mark.parametrize("name", ["zero_shot", "tip_adapter", "gda", "clap"])
@torch.no_grad()
def test_a_head_that_reads_class_names(name):
    check = Check(name)
    method = check.on_features(name)
    method.texts = texts_like(check.arrays["texts"])
    features = check.raw + check.arrays["centres"]
    support, queries = (half.flatten(0, 1)[None] for half in features.split([3, 4], dim=1))
    validator = SimpleNamespace(labels=[check.truth.numpy()], device=support.device)
    validator.batches = lambda _: [(support, check.labels, queries)]
    assert choose_options(method, [validator]) == pytest.approx(check.expected.get("chosen", {}))
    check.scores(method.score(support, check.labels, queries)[0])
