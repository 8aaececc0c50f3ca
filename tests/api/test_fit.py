"""A classifier in a file of its own, and as an ONNX graph."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

import metamargin
from metamargin import UserError
from metamargin.backbones import _hubs
from metamargin.cli import main
from metamargin.inference.recording import Recording
from metamargin.methods.logistic import Logistic
from metamargin.models import head_file, plugins
from metamargin.runtime.project import ROOT
from tests.small import WITHOUT_TEXT, pictures

SUPPORT = {name: pictures(name)[:size] for name, size in {"é": 2, "b": 3, "a": 2}.items()}
NEW = np.concatenate([pictures(name)[6:] for name in SUPPORT])
#: Models of a study on a plug-in's backbone.
STORED = ROOT / "tests/stored/0.2/results/runs/patterns"


@pytest.fixture
def hub_folder(workdir):
    """A tiny model of timm's, as the hub would have it."""
    sizes = {"embed_dim": 8, "depth": 1, "num_heads": 1, "img_size": 32, "patch_size": 8}
    network = timm.create_model("test_vit", num_classes=0, **sizes)
    images = {"input_size": [3, 32, 32], "crop_pct": 0.8, "interpolation": "bilinear"}
    config = {"architecture": "test_vit", "model_args": sizes}
    Path("hub").mkdir()
    Path("hub/config.json").write_text(json.dumps(config | {"pretrained_cfg": images}))
    save_file(network.state_dict(), "hub/model.safetensors")
    return "hub"


def with_weights_file(method, **how):
    """Open random weights from elsewhere, in the current folder."""
    save_file(metamargin.build(method, image_size=32, **how).state_dict(), "weights.safetensors")
    return metamargin.load("weights.safetensors", method=method, image_size=32, **how)


def assert_reopens(model, path, **asked):
    model.fit(SUPPORT).save(path)
    again = metamargin.load(path, trust_code=True)
    assert again.predict(NEW, **asked) == model.predict(SUPPORT, NEW, **asked)


@pytest.mark.slow
def test_the_file_needs_no_examples_no_model_and_no_hub(hub_folder, workdir, monkeypatch, capsys):
    for name, images in (SUPPORT | {"../new": NEW}).items():
        Path("known", name).mkdir(parents=True)
        for number, pixels in enumerate(images):
            Image.fromarray(pixels).save(f"known/{name}/{number}.png")
    flags = [str(workdir / "new"), "--json", "--probabilities", "--unknown"]
    assert main(["fit", hub_folder, "--support", "known", "--to", "elsewhere/mine"]) == 0
    assert "3 classes, from 7 examples" in capsys.readouterr().out
    assert main(["predict", hub_folder, "--support", "known", *flags]) == 0
    expected = capsys.readouterr().out

    for folder in (hub_folder, "known"):
        shutil.rmtree(folder)
    _hubs.KNOWN.clear()
    monkeypatch.setattr(_hubs.Timm, "look_up", None)
    monkeypatch.setattr(Logistic.__init__, "__defaults__", ("raw", 1e-3))  # as a later release may
    monkeypatch.chdir("elsewhere")
    assert main(["predict", "mine", *flags]) == 0
    assert capsys.readouterr().out == expected and len(json.loads(expected)) == len(NEW)


@pytest.mark.parametrize(
    ("trained", "how"),
    [
        ("baseline_pp", {"options": {"head_loss": "cross_entropy"}}),
        ("maml", {}),
        ("proto_net", {"method": "simple_shot", "options": {"distance": "cosine"}}),
    ],
)
def test_a_studys_model_reopens_with_its_head_and_options(trained, how, summary, tmp_path):
    model = metamargin.load(summary[trained]["model"], **how)
    assert_reopens(model, tmp_path / "mine", probabilities=trained == "proto_net")


def test_weights_from_elsewhere_reopen_on_their_backbone(workdir):
    assert_reopens(with_weights_file("ridge", backbone="resnet12"), "mine")


@pytest.mark.parametrize("pattern", ["baseline*/head-*.safetensors", "nearest*/model-4.*"])
def test_a_plug_in_in_the_file_runs_only_if_it_is_trusted(pattern, workdir, monkeypatch):
    assert_reopens(metamargin.load(min(STORED.glob(pattern)), trust_code=True), "mine")
    monkeypatch.setattr(plugins, "is_trusted", lambda source: False)
    monkeypatch.setattr(plugins, "load", lambda *_: pytest.fail("its code ran"))
    with pytest.raises(UserError, match="--trust-code"):
        metamargin.load("mine")


def test_what_cannot_be_kept_is_refused(workdir):
    class Mine(Logistic):
        backbone_only = True

    model = with_weights_file("proto_net")
    with pytest.raises(UserError, match="exists, and is not a classifier"):
        model.fit(SUPPORT).save("weights.safetensors")
    with pytest.raises(UserError, match="given as a class"):
        metamargin.load("weights.safetensors", method=Mine).fit(SUPPORT).save("mine")
    with pytest.raises(UserError, match="It is transductive"):
        with_weights_file("tim").fit(SUPPORT).save_onnx("mine.onnx")
    model.fit({"a": NEW[0], "b": NEW[1]}).save("mine")
    with pytest.raises(UserError, match="'a' has one image"):
        metamargin.load("mine").predict(NEW, probabilities=True)


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda content: content[:300], [], "cut off or damaged"),
        (lambda content: content[:-4], [], "cut off or damaged"),
        (lambda content: content[:-4] + b"flip", [], "cut off or damaged"),
        (lambda content: content.replace(b'version\\": 1', b'version\\": 9'), [], "Upgrade"),
        (lambda content: b"PK\3\4", [], "is not a classifier file"),
        (lambda content: min(STORED.glob("*/model-*")).read_bytes(), [], "--support DIR"),
        (lambda content: content, ["--support", "."], "takes no support"),
        (lambda content: content, ["--method", "tim"], "no other method"),
    ],
)
def test_a_cut_or_foreign_file_is_named(change, flags, message, workdir, capsys):
    whole = (ROOT / "tests/stored/0.2-classifier/timm.safetensors").read_bytes()
    Path("mine").write_bytes(change(whole))
    assert main(["predict", "mine", __file__, *flags]) == 1
    printed = capsys.readouterr()
    assert printed.err.startswith("metamargin: mine ") and message in printed.err
    assert not printed.out


@torch.no_grad()
@pytest.mark.parametrize("name", ["logistic", "baseline_pp", "metaopt_net"])
def test_a_recording_holds_the_fitted_head_and_not_its_fitting(name):
    method = metamargin.build(name, image_size=16).eval()
    support, first, second = torch.randn(1, 3, 64), *torch.randn(2, 1, 1, 64)
    recording = Recording(lambda queries: method.score(support, torch.eye(3), queries), first)
    assert torch.equal(recording.replay(second), method.score(support, torch.eye(3), second))
    assert len(recording._calls) < 10


def assert_exports(fitted):
    fitted.save_onnx("mine.onnx")
    session = onnxruntime.InferenceSession("mine.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == [*SUPPORT]
    for count, size in ((1, (301, 200)), (6, (20, 33))):
        images = np.stack([Image.fromarray(pixels).resize(size) for pixels in NEW[:count]])
        scores = torch.tensor([[*found.scores.values()] for found in fitted.predict(images)])
        expected = (fitted.temperature * scores).softmax(1)
        np.testing.assert_allclose(session.run(None, {"images": images})[0], expected, atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("name", WITHOUT_TEXT)
def test_onnx_runtime_agrees_with_every_inductive_method(name, workdir):
    model = with_weights_file(name)
    if model.method.transductive:
        pytest.skip("it is refused")
    assert_exports(model.fit(SUPPORT))


@pytest.mark.slow
def test_onnx_runtime_agrees_with_a_hubs_model_and_with_plug_ins(hub_folder):
    assert_exports(metamargin.load(hub_folder).fit(SUPPORT))
    for pattern in ("baseline*/head-*.safetensors", "nearest*/model-4.*"):
        assert_exports(metamargin.load(min(STORED.glob(pattern)), trust_code=True).fit(SUPPORT))


@pytest.mark.slow
def test_a_graph_that_misses_a_branch_is_not_written(workdir):
    class Branching(Logistic):
        backbone_only = True

        def score(self, support, labels, queries):
            return super().score(support, labels, queries) * (1 if queries.any() else -1)

    with_weights_file("proto_net")
    fitted = metamargin.load("weights.safetensors", method=Branching, image_size=32).fit(SUPPORT)
    with pytest.raises(UserError, match="other probabilities than the method"):
        fitted.save_onnx("mine.onnx")
    assert not Path("mine.onnx").exists()


@pytest.mark.slow
def test_a_graph_says_how_to_scale_deep_images(workdir):
    deep = np.random.default_rng(0).integers(600, 1100, (4, 20, 20), dtype=np.uint16)
    deep[2:] += 2800
    for number, pixels in enumerate(deep):
        Image.fromarray(pixels).save(f"{number}.png")
    model = metamargin.load(min(STORED.glob("proto_net*/model-4.*")), trust_code=True)
    model.fit({"dark": ["0.png", "1.png"], "bright": ["2.png", "3.png"]}).save_onnx("mine.onnx")
    session = onnxruntime.InferenceSession("mine.onnx")
    low, high = json.loads(session.get_modelmeta().custom_metadata_map["levels"])
    scaled = ((deep - low) * 255 / (high - low)).round().astype(np.uint8)
    (found,) = session.run(None, {"images": scaled[..., None].repeat(3, 3)})
    assert found.argmax(1).tolist() == [0, 0, 1, 1]


def test_neither_a_page_nor_a_graph_replaces_a_model(workdir):
    model = with_weights_file("proto_net")
    with pytest.raises(UserError, match=r"a \.html file"):
        model.assess(SUPPORT, page="weights.safetensors")
    with pytest.raises(UserError, match=r"a \.onnx file"):
        model.fit(SUPPORT).save_onnx("weights.safetensors")


def test_a_cut_photo_that_pillow_has_opened_costs_only_its_own_label(workdir):
    Image.fromarray(NEW[0]).save("cut.png")
    Path("cut.png").write_bytes(Path("cut.png").read_bytes()[:500])
    with Image.open("cut.png") as image:
        cut, whole = with_weights_file("proto_net").fit(SUPPORT).stream([image, NEW[0]])
    assert "cut.png is damaged" in cut.error and whole.label


@pytest.mark.parametrize("method", [None, "logistic"])
def test_a_heads_file_keeps_its_crop_under_any_method(method, workdir):
    folder = Path(shutil.copytree(min(STORED.glob("baseline*")), "run"))
    path = min(folder.glob("head-*.safetensors"))
    cropped = metamargin.load(path, trust_code=True).preprocess(NEW)
    head_file.load(path)._replace(test_crop=False).save(path)
    model = metamargin.load(path, method=method, trust_code=True)
    assert not torch.equal(model.preprocess(NEW), cropped)
    assert_reopens(model, "mine")


def test_classes_may_be_named_by_numpys_numbers(workdir):
    support = dict(zip(np.arange(3), SUPPORT.values(), strict=True))
    with_weights_file("proto_net").fit(support).save("mine")
    assert metamargin.load("mine").classes == [0, 1, 2]
