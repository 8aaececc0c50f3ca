"""The functions of docs/python.md."""

import os
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import metamargin
from metamargin import UserError
from metamargin.catalogue import METHODS
from metamargin.methods.baseline_pp import BaselinePP
from metamargin.models import classes
from metamargin.runtime.project import PACKAGE, ROOT
from tests.api.conftest import STUDY
from tests.pages import read
from tests.small import WITHOUT_TEXT, outcome, pictures

LISTS = ("datasets", "methods", "losses", "rhos", "shots", "options")
SMALL = {key: STUDY[key] for key in STUDY if key not in LISTS} | {"shot": 2}


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("metamargin.models.plugins.cache_folder", lambda: tmp_path / "cache")


def process_state():
    backends = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)
    return (
        torch.get_num_threads(),
        torch.get_rng_state().tolist(),
        torch.is_grad_enabled(),
        [each.fp32_precision for each in backends],
        [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)],
    )


@pytest.mark.slow
def test_the_pages_examples_run_and_leave_the_process_as_it_was(project, workdir, monkeypatch):
    shutil.copytree(project / "results/runs", "results/runs")
    shutil.copytree(project / "results/mine", "results/demo")
    before, names = process_state(), {"__name__": "notebook"}
    with monkeypatch.context() as patch:
        patch.delattr(os, "chdir")
        for cell in re.findall(r"```python\n(.*?)```", read("docs/python.md"), re.S):
            exec(cell, names)
    assert process_state() == before
    assert names["score"].accuracy > 20 and names["gains"].any()  # chance is 10
    assert isinstance(names["mine"].method, names["Cosine"])
    assert names["features"].shape == (6, 64) and len(names["predictions"]) == 2
    assert all(each.grad.any() for each in names["net"].parameters() if each.ndim > 1)


def test_the_page_has_every_public_name_and_importing_takes_no_torch():
    assert all(re.search(rf"metamargin\.{x}\b", read("docs/python.md")) for x in metamargin.__all__)
    code = "import sys, metamargin; dir(metamargin); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=PACKAGE.parent, check=True)


def test_a_run_is_the_one_that_a_study_trains(project, workdir):
    settings = SMALL | {"loss": "multi_margin", "rho": np.float64(0.01)}
    model = metamargin.train("2024", "proto_net", configfile=project / "mine.yaml", **settings)
    theirs = project / model.path.relative_to(workdir)
    assert outcome(model.path.parent, 2) == outcome(theirs.parent, 2)
    written = model.path.stat().st_mtime_ns
    metamargin.train("2024", "proto_net", configfile=project / "mine.yaml", **settings)
    assert model.path.stat().st_mtime_ns == written


def test_a_class_trains_as_it_declares_and_anew_each_time(project, workdir, monkeypatch):
    temperature = 1

    class Cooled(BaselinePP):
        def __init__(self, setup, offset=0):
            super().__init__(setup)
            self.offset = offset

        def classify(self, images):
            return super().classify(images) / (temperature + self.offset)

    def weights(model):
        return outcome(model.path.parent, 1)[0]

    first = metamargin.train(project / "images", Cooled, **SMALL)
    assert weights(first) == weights(metamargin.train(project / "images", "baseline_pp", **SMALL))
    temperature = 5
    assert weights(first) != weights(metamargin.train(project / "images", Cooled, **SMALL))

    shifted = metamargin.train(project / "images", Cooled, options={"offset": 2}, **SMALL)
    monkeypatch.setattr(classes, "GIVEN", {})  # as in another process
    with pytest.raises(UserError, match=r"load\(model, method=Cooled\)"):
        metamargin.load(shifted.path, trust_code=True)
    again = metamargin.load(shifted.path, method=Cooled)
    assert again.method.offset == 2
    assert torch.equal(again.embed(pictures("a")), shifted.embed(pictures("a")))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learning_rat": 1}, "^learning_rat: unknown key. Did you mean 'learning_rate'"),
        ({"shots": [1, 5]}, "give one value as `shot`"),
        ({"method": "protonet"}, "Did you mean 'proto_net'"),
        ({"method": torch.nn.Linear}, "a subclass of metamargin.Method"),
        ({"method": metamargin.Method}, "must define `score"),
        ({"method": BaselinePP, "options": {"heat": 1}}, "unexpected keyword argument 'heat'"),
        ({"variants": {"proto_net": {"a": {}, "b": {"warmup": 1}}}}, "give 2 runs"),
        ({"data": "absent"}, "'absent' is no dataset, folder or file"),
    ],
)
def test_bad_settings_are_refused_before_any_work(changes, message, workdir):
    with pytest.raises(UserError, match=message):
        metamargin.train(**{"data": "glyphs", "method": "proto_net"} | changes)
    assert not (workdir / "resources").exists()


def test_every_form_of_an_image_has_the_same_features(summary, tmp_path):
    model, batch = metamargin.load(summary["proto_net"]["model"]), pictures("a")[:3, :20]
    paths = [tmp_path / f"{number}.png" for number in range(3)]
    for path, pixels in zip(paths, batch, strict=True):
        Image.fromarray(pixels).save(path)
    expected, tensor = model.embed(paths), torch.tensor(batch).permute(0, 3, 1, 2)
    forms = [batch, batch / 255, batch.astype(int), tensor, tensor / 255, tensor.numpy()]
    for form in [*forms, map(Image.fromarray, batch), np.array([*map(str, paths)]), [*tensor]]:
        assert torch.equal(model.embed(form), expected)
    model.method.train()
    assert torch.allclose(model.embed(batch[0]), expected[:1], atol=1e-5)
    assert torch.allclose(model.method.embed(model.preprocess(batch)), expected, atol=1e-5)
    grey = batch[0, :, :, 0]
    assert torch.equal(model.embed(grey), model.embed(Image.fromarray(grey)))


@pytest.mark.parametrize(
    ("method", "images", "message"),
    [
        ("proto_net", torch.full((3, 8, 8), -2.0), "not yet normalised"),
        ("proto_net", np.full((8, 8, 3), np.nan), "not yet normalised"),
        ("proto_net", np.zeros((5, 8, 8)), r"shape \(5, 8, 8\)"),
        ("proto_net", 3, "not int"),
        ("proto_net", [], "no image"),
        ("maml", np.zeros((8, 8)), "MAML changes its backbone"),
    ],
)
def test_what_cannot_be_embedded_is_named(method, images, message, summary):
    with pytest.raises(UserError, match=message):
        metamargin.load(summary[method]["model"]).embed(images)


@pytest.mark.parametrize("method", WITHOUT_TEXT)
def test_every_method_is_a_module_that_trains_a_users_backbone(method):
    backbone = torch.nn.Conv2d(3, 4, 3)
    net = metamargin.build(method, backbone=backbone, image_size=24, way=2)
    scores = net(torch.randn(5, 3, 24, 24), torch.eye(2))
    assert scores.shape == (3, 2)
    if not METHODS[method].pretrains:
        scores[:, 0].sum().backward()
        assert backbone.weight.grad.any()


def test_results_are_read_from_anywhere_with_names_as_text(project, workdir):
    tables = metamargin.results(project / "results/mine")
    assert set(tables["summary"].dataset) == {"2024"} and len(tables["episodes"]) == 3 * 8
    assert tables["summary"].accuracy.dtype == float
    assert metamargin.load(tables["summary"].model[0]).path.is_relative_to(project)
    assert "figures/figure1a" in metamargin.results(ROOT / "results/measured/headline")
    (workdir / "summary.csv").write_text("dataset,method\nNA,'=a\n")
    assert metamargin.results(".")["summary"].to_numpy().tolist() == [["NA", "=a"]]
    with pytest.raises(UserError, match=r"such as .*results/mine"):
        metamargin.results(project)
