"""Mistakes in plug-ins and model files, and the files that a plug-in depends on."""

import re
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import metamargin
from metamargin.data.episodes import Episodes
from metamargin.data.transforms import Transform
from metamargin.errors import UserError
from metamargin.evaluation.scoring import Scorer
from metamargin.models import building, saved
from metamargin.run import model_file
from metamargin.storage import tensorfiles
from tests.small import CPU, SHAPE, pictures, small_run, trainer

METHOD = """import random, numpy, torch
from metamargin.methods.proto_net import ProtoNet
class Mine(ProtoNet):
    def score(self, support, labels, queries):
        scores = super().score(support, labels, queries)
        return {}
"""
LOSS = "import torch\ndef loss(scores, labels):\n    return {}"
BACKBONE = """import torch
class Net(torch.nn.Conv2d):
    def forward(self, images):
        maps = super().forward(images)
        return {}
def backbone(): return Net(3, 4, 3)
"""
PRETRAINED = """from metamargin.methods.baseline_pp import BaselinePP
class Mine(BaselinePP):
    def classify(self, images): return self.embed(images)
"""
SUPPORT = {name: [Image.fromarray(pictures(name)[0])] for name in "abc"}


def run_of(kind, source):
    return small_run(**{kind: "mine"}, plugins={kind: source})


@pytest.mark.parametrize(
    ("kind", "source", "message"),
    [
        ("method", METHOD.format("scores.mT"), "shape (1, 3, 6), not floats of shape (1, 6, 3)"),
        ("method", METHOD.format("scores[0]"), "shape (6, 3), not floats of shape (1, 6, 3)"),
        ("method", METHOD.format("None"), "`score` returned None"),
        ("method", METHOD.format("scores.long()"), "returned int64"),
        ("method", METHOD.format("scores / 0"), "not finite at its first call"),
        ("method", METHOD.format("scores @ scores"), "line 6, `return scores @ scores`: Runtime"),
        ("method", METHOD.format("scores.exp().mul_(2)"), "inplace operation"),
        ("method", METHOD.format("exit()"), "line 6"),
        ("method", "import absent\n" + METHOD.format(0), "line 1, `import absent`"),
        ("method", "import metamargin\nclass A(metamargin.Method): ...", "must define `score`"),
        ("method", METHOD.format(0).replace(", queries):", "):"), "positional arguments"),
        ("method", PRETRAINED, "shape (24, 64), not floats of shape (24, 8)"),
        ("loss", LOSS.format("scores[:, 0]"), "shape (6,), not a tensor of shape ()"),
        ("loss", LOSS.format("1.0"), "returned a float"),
        ("loss", LOSS.format("scores.mean().detach()"), "no gradient"),
        ("loss", LOSS.format("scores.mean() / 0"), "not finite"),
        ("loss", LOSS.format("score.mean()"), "line 3, `return score.mean()`: NameError"),
        ("backbone", BACKBONE.format("maps, maps"), "returned a tuple"),
        (
            "backbone",
            BACKBONE.format("maps.mean(0)"),
            "(4, 20, 20), not floats of shape (2, width)",
        ),
        ("backbone", BACKBONE.format("maps / 0"), "features that are not finite"),
        ("backbone", "def backbone(): ...", "returned None, not a torch.nn.Module"),
        ("backbone", "import torch\ndef backbone(): return torch.nn.Linear(5, 5)", "shapes"),
    ],
)
def test_a_mistake_is_named_at_the_first_step(kind, source, message, split, tmp_path):
    with pytest.raises(UserError, match=rf"{kind} plug-in 'mine'.*{re.escape(message)}"):
        trainer(run_of(kind, source), tmp_path, split).update.take(0)


def untrained(run, split, folder):
    trainer(run, folder, split).train_to([0])
    return model_file(folder, 0)


def scores_of(model, split):
    scorer = Scorer(split, Episodes.draw(split, "test", SHAPE, 2), Transform(22), CPU)
    return scorer.scores(saved.load(model)[0])


def test_evaluation_and_predict_check_the_scores_too(split, tmp_path):
    model = untrained(run_of("method", METHOD.format("scores[..., :2]")), split, tmp_path)
    with pytest.raises(UserError, match=re.escape("(2, 6, 2), not floats of shape (2, 6, 3)")):
        scores_of(model, split)
    with pytest.raises(UserError, match=re.escape("(1, 1, 2), not floats of shape (1, 1, 3)")):
        metamargin.load(model).predict(SUPPORT, SUPPORT["a"])


def test_a_method_that_draws_random_numbers_gives_one_result(split, tmp_path):
    noise = "torch.rand_like(scores) + numpy.random.rand() + random.random()"
    model = untrained(run_of("method", METHOD.format(noise)), split, tmp_path)
    state = torch.get_rng_state()
    first = scores_of(model, split)
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    assert torch.equal(first, scores_of(model, split)) and not torch.equal(*first)
    predict = metamargin.load(model).predict
    assert predict(SUPPORT, SUPPORT["a"]) == predict(SUPPORT, SUPPORT["a"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _, record: record["run"].update(colour=1), "unknown setting 'colour'"),
        (lambda _, record: record["run"].update(method="new"), "unknown method 'new'"),
        (lambda _, record: record["run"].update(loss="new"), "unknown loss 'new'"),
        (lambda _, record: record["run"].update(backbone="new"), "unknown backbone 'new'"),
        (lambda _, record: record["run"].update(options={"a": 1}), "argument 'a'"),
        (lambda _, record: record["run"].pop("seed"), "damaged"),
        (lambda _, record: record.pop("outputs"), "damaged"),
        (lambda arrays, _: arrays.popitem(), "do not fit its method: Missing key"),
        (lambda arrays, _: arrays.update(extra=np.ones(1)), "extra"),
    ],
)
def test_a_model_file_that_cannot_be_opened_says_why(change, message, split, tmp_path):
    model = untrained(small_run(), split, tmp_path)
    change(*(content := tensorfiles.load(model, "model")))
    tensorfiles.save(model, "model", *content)
    with pytest.raises(UserError, match=message):
        metamargin.load(model)


DEPENDENT = """from pathlib import Path
import torch
from parts.sizes import width
def backbone():
    return torch.nn.Conv2d(3, width() + int((Path(__file__).parent / "more.txt").read_text()), 3)
"""


@pytest.fixture
def dependent(plan, workdir):
    def dependent(width, more):
        (workdir / "parts").mkdir(exist_ok=True)
        (workdir / "parts/sizes.py").write_text(f"def width():\n    return {width}")
        (workdir / "more.txt").write_text(str(more))
        entry = {"file": "mine.py", "depends_on": ["parts", "more.txt"]}
        return plan(DEPENDENT, kind="backbones", entry=entry)[0]

    return dependent


def test_what_a_plugin_depends_on_is_in_its_name_and_is_read_as_it_was_planned(dependent):
    runs = [dependent(*each) for each in [(1, 10), (2, 10), (2, 20), (1, 10)]]
    assert [building.build(run, 5, "float32").width for run in runs] == [11, 12, 22, 11]
    assert len({run.name for run in runs}) == 3


def test_declaring_no_files_changes_no_name(plan):
    entries = ("mine.py", {"file": "mine.py", "depends_on": []})
    runs = [plan(DEPENDENT, kind="backbones", entry=each)[0] for each in entries]
    assert [run.plugins for run in runs] == [{"backbone": DEPENDENT}] * 2


def test_elsewhere_a_model_needs_its_data_files_but_not_its_modules(dependent, workdir):
    run = dependent(3, 30)
    shutil.rmtree(workdir / ".snakemake")
    shutil.rmtree(workdir / "parts")
    (workdir / "more.txt").write_text("31")
    with pytest.raises(UserError, match=r"depends on more\.txt"):
        building.build(run, 5, "float32")
    (workdir / "more.txt").write_text("30")
    assert building.build(run, 5, "float32").width == 33


def test_an_exception_in_such_a_module_names_its_line(dependent):
    with pytest.raises(UserError, match=re.escape("line 2 of parts/sizes.py, `return 1 / 0`")):
        building.build(dependent("1 / 0", 1), 5, "float32")
