"""Other backbones than Conv-4, and the plug-ins that ship as examples."""

from dataclasses import replace

import pytest
import timm
import torch

import metamargin
from metamargin.backbones import pretrained
from metamargin.catalogue import BACKBONES, TRAINED
from metamargin.errors import Interrupted, UserError
from metamargin.models import building, saved
from metamargin.run import model_file
from metamargin.runtime.project import ROOT
from tests.small import SHAPE, outcome, small_run, trainer

STRIDED, NEAREST, SQUARED = (
    (ROOT / "examples" / f"{name}.py").read_text()
    for name in ("strided", "nearest_neighbour", "squared_hinge")
)
RESNET = "timm/resnet18.a1_in1k"


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("metamargin.models.plugins.cache_folder", lambda: tmp_path / "cache")


@pytest.fixture
def weights(workdir, monkeypatch):
    """Random weights stand in for the download."""
    create = timm.create_model
    network = create("resnet18", num_classes=0).eval()
    with monkeypatch.context() as patch:
        patch.setattr(timm, "create_model", lambda *_, **__: network)
        pretrained.fetch(RESNET, small_run(backbone=RESNET).pretrained.weights)
    return network


@pytest.mark.parametrize("method", TRAINED)
@pytest.mark.parametrize("frozen", [None, True])
def test_every_method_takes_another_backbone(method, frozen, split, tmp_path):
    run = small_run(method, backbone="mine", plugins={"backbone": STRIDED}, frozen=frozen)
    if frozen and method == "boil":
        with pytest.raises(UserError, match="adapts only its backbone"):
            trainer(run, tmp_path, split)
        return
    fitting = trainer(run, tmp_path, split)
    before = {key: each.clone() for key, each in fitting.method.backbone.state_dict().items()}
    if frozen and run.info.backbone_only:
        with pytest.raises(UserError, match="nothing to train"):
            fitting.train_to([1])
        return
    fitting.train_to([1])
    after = saved.load(model_file(tmp_path, 1))[0].backbone.state_dict()
    assert {torch.equal(before[key], after[key]) for key in before} == {bool(frozen)}


@pytest.mark.parametrize("name", BACKBONES)
def test_every_backbone_embeds_and_has_a_gradient_for_every_weight(name):
    method = building.build(small_run(backbone=name), SHAPE.way, "float32")
    features = method.embed(torch.randn(2, 3, 22, 22))
    features.square().sum().backward()
    assert features.shape == (2, method.width)
    assert all(each.grad.any() for each in method.parameters())


def test_the_examples_are_short_and_learn(split, tmp_path):
    assert max(len(each.splitlines()) for each in (STRIDED, NEAREST, SQUARED)) < 40
    plugins = {"method": NEAREST, "loss": SQUARED, "backbone": STRIDED}
    run = small_run(
        "nearest", "squared", rho=1.0, backbone="mine", plugins=plugins, validate_every=15
    )
    fitting = trainer(replace(run, augment=False), tmp_path, split)
    fitting.train_to([45])
    first, *_, last = (point["loss"] for point in fitting.progress.curve)
    assert last < 0.8 * first


def test_a_mistyped_option_is_named():
    run = small_run("nearest", plugins={"method": NEAREST}, options={"temprature": 1})
    with pytest.raises(UserError, match=r"options\.nearest: .*temprature"):
        building.build(run, 3, "float32")


def test_dropout_does_not_upset_resuming(split, tmp_path):
    source = STRIDED.replace("nn.ReLU()]", "nn.ReLU(), nn.Dropout()]")
    assert source != STRIDED
    run = small_run(backbone="mine", plugins={"backbone": source})
    trainer(run, tmp_path / "whole", split).train_to([4])
    stopped = trainer(run, tmp_path, split)
    stopped.stop.set()
    with pytest.raises(Interrupted):
        stopped.train_to([4])
    trainer(run, tmp_path, split).train_to([4])
    assert outcome(tmp_path, 4) == outcome(tmp_path / "whole", 4)


def test_a_strangers_plugin_runs_only_when_trusted(split, tmp_path, monkeypatch):
    trainer(small_run("nearest", plugins={"method": NEAREST}), tmp_path, split).train_to([0])
    metamargin.load(model_file(tmp_path, 0))
    monkeypatch.setattr("metamargin.models.plugins.cache_folder", lambda: tmp_path / "stranger")
    with pytest.raises(UserError, match="--trust-code"):
        metamargin.load(model_file(tmp_path, 0))
    metamargin.load(model_file(tmp_path, 0), trust_code=True)


def test_a_pretrained_backbone_has_its_weights_and_size_and_travels_whole(weights, split, workdir):
    run = small_run(backbone=RESNET, native_size=True, frozen=True, validation_episodes=1)
    trainer(run, workdir, split).train_to([0])
    run.pretrained.weights.unlink()
    method, record = saved.load(model_file(workdir, 0))
    assert record["run"]["image_size"] == 224
    images = torch.randn(2, 3, 64, 64)
    torch.testing.assert_close(method.embed(images), weights(images))


def test_a_pretrained_backbone_gets_its_own_normalisation():
    backbone = pretrained.Pretrained("timm/test_vit.r160_in1k", 160, maps=False)
    backbone.network = torch.nn.Identity()
    white = (1 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    torch.testing.assert_close(backbone(white.view(1, 3, 1, 1)).flatten(), torch.ones(3))


@pytest.mark.parametrize(
    ("method", "backbone", "message"),
    [
        ("proto_net", "timm/resnet18.a1_in1", "Did you mean 'resnet18.a1_in1k'"),
        ("proto_net", "timm/vit_small_patch32_224", "cannot take 22 pixels"),
        ("relation_net", RESNET, "compares maps of at least 4"),
    ],
)
def test_a_backbone_that_cannot_work_says_why(method, backbone, message):
    with pytest.raises(UserError, match=message):
        building.build(small_run(method, backbone=backbone), SHAPE.way, "float32")
