"""From a study's recipe keys to its runs, and the weights that they start from."""

from pathlib import Path

import pytest
import torch

from metamargin.cli.retrain import Retraining
from metamargin.errors import UserError
from metamargin.jobs.dispatch import Resources, make
from metamargin.models import building, saved
from metamargin.papers.guan2020.paper import PAPER
from metamargin.planning.graph import Graph
from metamargin.planning.planner import Planner
from metamargin.planning.plans import Plan
from tests.small import small_run, write_class_folders

pytestmark = pytest.mark.usefixtures("workdir")

BASE = {"datasets": ["glyphs"], "methods": ["proto_net"], "losses": ["cross_entropy"], "shots": [5]}
BOTH = {"methods": ["baseline_pp", "proto_net"]}
SMALL = {"datasets": ["own"], "way": 3, "shots": [2], "query": 2, "image_size": 16}
SMALL |= {"validation_episodes": 2, "pretrain_epochs": 1, "train_episodes": 0}


def plan(config=None, **settings):
    return Planner({"studies": {"mine": BASE | settings}, **(config or {})}).plan("mine")


def runs(config=None, **settings):
    return [each.run for each in plan(config, **settings).study.trainings.values()]


def names(**settings):
    return [run.name for run in runs(**settings)]


def test_a_default_changes_no_name_and_earns_no_note():
    defaults = {"optimizer": "adam", "momentum": 0.9, "weight_decay": 0, "schedule": "constant"}
    defaults |= {"warmup": 0, "decay_factor": 0.1, "init_from": None}
    for part in ("train", "validation"):
        defaults |= {f"{part}_shot": 5, f"{part}_query": 15}
    rules = {"proto_net": {"checkpoint": "best"}, "baseline_pp": {"checkpoint": "last"}}
    spelled = BOTH | defaults | {"validation_way": 5, "overrides": rules}
    assert names(**spelled) == names(**BOTH)
    notes = [PAPER.differences(plan(**x).study.cells) for x in (spelled, BOTH)]
    assert notes[0] == notes[1]
    assert names(optimizer="sgd", momentum=0.9) == names(optimizer="sgd")
    assert names(schedule="step", halve_every=9) == names(halve_every=9)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[("optimizer", "sgd"), ("weight_decay", 0.1), ("schedule", "step"), ("warmup", 3)],
        *[("train_shot", 1), ("train_query", 1), ("validation_way", 3), ("checkpoint", "last")],
        ("init_from", "baseline_pp"),
    ],
)
def test_a_setting_changes_the_name_and_is_not_the_paper_s(key, value):
    assert names(**BOTH, **{key: value})[-1] not in names(**BOTH)
    assert f"{key} is" in PAPER.differences(plan(**BOTH, **{key: value}).study.cells[-1:])


@pytest.mark.parametrize(
    ("settings", "trainings"),
    [
        ({"warmup": 5}, 1),
        ({"schedule": "step", "decay_at": [15]}, 1),
        ({"schedule": "step"}, 3),
        ({"schedule": "cosine"}, 3),
    ],
)
def test_a_schedule_that_depends_on_the_budget_trains_each_budget(settings, trainings):
    swept = {"losses": ["multi_margin"], "rhos": [1], "sweeps": {"train_episodes": [10, 20, 40]}}
    assert len(runs(**swept, **settings, train_episodes=40)) == trainings


def test_cells_that_differ_only_in_the_test_share_a_run():
    assert len(names(shots=[1, 5], train_shot=5)) == 2
    assert names(shots=[1, 5], train_shot=5, validation_shot=5) == names()
    assert names(way=3, train_way=5, validation_way=5) == names()
    last = plan(shots=[1, 20], train_shot=5, checkpoint="last")
    (training,) = last.study.trainings.values()
    assert training.validation.path in last.jobs
    assert [(x.validation.protocol.shot, x.test.protocol.shot) for x in last.study.evaluations] == [
        (1, 1),
        (20, 20),
    ]


def test_a_method_that_pretrains_validates_only_for_its_best_weights():
    jobs = [
        plan(methods=["baseline_pp"], checkpoint=rule).study.cells[0].candidates[0].training
        for rule in ("last", "best")
    ]
    assert [(x.validation is None, x.run.info.pretrains) for x in jobs] == [(1, 1), (0, 1)]


def test_a_transform_s_text_is_part_of_the_run(workdir):
    config = {"plugins": {"transforms": {"turn": "turn.py"}}}
    (workdir / "turn.py").write_text("def transform(image): ...")
    (run,) = runs(config, overrides={"proto_net": {"augment": "turn"}})
    assert run.plugins == {"transform": "def transform(image): ..."}
    (workdir / "turn.py").write_text("def turn(image): ...")
    assert runs(config) == runs()
    with pytest.raises(UserError, match=r"must define a function `transform\(image\)`"):
        runs(config, augment="turn")


def test_a_run_starts_from_the_one_with_its_seed_backbone_loss_and_rho():
    settings = {"losses": ["cross_entropy", "multi_margin"], "seeds": [0, 1], "rhos": [1, 2]}
    settings |= BOTH | {"backbones": ["conv4", "wrn28"], "init_from": "baseline_pp"}
    planned = plan(**settings)
    jobs, graph = planned.study.trainings.values(), Graph(planned, fixed=False)
    heirs = [each for each in jobs if each.source]
    assert (len(jobs), len(heirs)) == (24, 12)
    for job in heirs:
        for key in ("seed", "backbone", "loss", "rho"):
            assert getattr(job.run, key) == getattr(job.source.run, key)
        assert (job.source.path, True) in graph.inputs(job)
        assert job.run.origin == "Baseline++ after 400 epochs"
    assert {x.run.name for x in heirs}.isdisjoint(names(**settings, pretrain_epochs=3))
    pinned = plan(**settings, init_loss="cross_entropy").study.trainings.values()
    assert {each.source.run.loss for each in pinned if each.source} == {"cross_entropy"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"init_from": "baseline_pp"}, "there is nothing at .* a row of the study: proto_net"),
        ({"init_from": "."}, "cannot read"),
        ({"init_from": "proto_net"}, "no row but"),
        ({"overrides": {"proto_net": {"init_from": "proto_net"}}}, "from itself"),
        (
            BOTH
            | {"init_from": "proto_net", "overrides": {"proto_net": {"init_from": "baseline_pp"}}},
            "from each other",
        ),
        (
            BOTH
            | {"init_from": "baseline_pp", "overrides": {"proto_net": {"backbones": ["wrn28"]}}},
            "the same `backbones`",
        ),
        ({"init_from": "proto_net", "variants": {"proto_net": {"a": {}, "b": {}}}}, "Name one"),
        ({"init_loss": "multi_margin"}, "add multi_margin"),
        (BOTH | {"warmup": 500}, r"for Baseline\+\+ is only 400"),
        ({"decay_at": [5]}, "add `schedule: step`"),
        ({"momentum": 0.5}, "add `optimizer: sgd`"),
        ({"methods": ["maml"], "validation_way": 7}, "an output per class"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        plan(**settings)


@pytest.fixture
def trained(workdir, monkeypatch):
    """Returns a function that plans a small study, and one that trains it in this process."""
    monkeypatch.setattr("signal.signal", lambda *_: None)
    config = {"datasets": {"own": {"source": str(write_class_folders(workdir / "own"))}}}

    def train(planned):
        recorded = Plan.read(planned.file)

        def build(path):
            for each in getattr(recorded.jobs[path], "inputs", []):
                build(each)
            if not Path(path).exists():
                make(Path(path), recorded, Resources("cpu", 1, 0))

        last = planned.study.cells[-1].candidates[0]
        build(last.training.path)
        return saved.load(Path(last.model))[0].backbone.state_dict()

    return lambda **settings: plan(config, **SMALL | settings), train


def test_a_run_starts_from_its_source_s_model_and_is_retrained_with_it(trained):
    small, train = trained
    planned = small(**BOTH, init_from="baseline_pp")
    weights, (source, heir) = train(planned), planned.study.trainings.values()
    expected = saved.load(Path(source.models[0]))[0].backbone.state_dict()
    torch.testing.assert_close(weights, expected, atol=0, rtol=0)
    assert Retraining.of(planned.study, ["baseline_pp"]).folders == [
        Path(source.folder),
        Path(heir.folder),
    ]
    assert Retraining.of(planned.study, ["proto_net"]).folders == [Path(heir.folder)]


def test_a_file_is_known_by_its_content(trained, workdir):
    small, train = trained
    one, two = (building.build(small_run(seed=x), 3, "float32").backbone for x in (1, 2))
    torch.save(one.state_dict(), "a.pt")
    before = small(init_from="a.pt")
    Path("a.pt").rename("b.pt")
    moved = small(init_from="b.pt")
    assert moved.jobs.keys() == before.jobs.keys()
    torch.save(two.state_dict(), "b.pt")
    with pytest.raises(UserError, match=r"b\.pt has changed"):
        train(moved)
    after = small(init_from="b.pt")
    assert after.study.trainings.keys().isdisjoint(before.study.trainings)
    torch.testing.assert_close(train(after), two.state_dict(), atol=0, rtol=0)
