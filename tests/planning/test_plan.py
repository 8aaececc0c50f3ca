import os
import shutil

import pytest

from metamargin.errors import UserError
from metamargin.outputs import registry
from metamargin.outputs.tables.accuracy import layout
from metamargin.planning.planner import Planner
from metamargin.runtime.project import ROOT
from metamargin.storage.files import write_text

pytestmark = pytest.mark.usefixtures("workdir")


def plan(datasets=None, **settings):
    settings = {"datasets": list(datasets or ["glyphs"]), **settings}
    return Planner({"studies": {"mine": settings}, "datasets": datasets}).study("mine")


def runs(*arguments, **settings):
    return set(plan(*arguments, **settings).trainings)


def test_the_paper():
    study = Planner({}).study("paper")
    sizes = {name: len(cells) for name, (_, cells) in registry.planned(study).items()}
    assert [len(shown) for shown, _ in layout(study).values()] == [36, 36, 12, 36]
    assert {sizes[f"tables/{name}.tex"] for name in ("published", "comparisons", "bounds")} == {108}
    assert {len(cell.candidates) for cell in study.cells if cell.loss == "multi_margin"} == {3}
    figures = ("figure1a", "figure1b", "theory", "margins")
    assert [sizes[f"figures/{name}.pdf"] for name in figures] == [8 * 3, 6 * 3, 21, 108]
    assert not any("alignments" in name or "saml" in name for name in sizes)
    # Per dataset, cross-entropy and three ρ: for five methods at three shots, and for one
    # Baseline++. Figure 1b adds three ρ at each shot, and Figure 1a adds no run at all.
    # The way sweep adds three.
    assert len(study.trainings) == 3 * 4 * (5 * 3 + 1) + 3 * 3 + 3


def test_the_demo():
    study = Planner({}).study("demo")
    assert len({(cell.method, cell.loss) for cell in study.cells}) == 14
    assert {cell.method for cell in study.cells if cell.shot == 1} == {"proto_net"}
    planned = registry.planned(study)
    assert {f"figures/{x}.pdf" for x in ("figure1a", "figure1b", "theory", "margins")} <= {*planned}
    assert {cell.method for cell in planned["alignments/1-glyphs.png"][1]} == {"saml"}
    assert {each.training.run.method for each in study.measurements} == {"proto_net"}
    assert {symbol: len(cells) for symbol, cells in study.theory_sweeps.items()} == {
        "n": 3,
        "m": 2,
        "rho": 3,
        "way": 2,
    }


def test_measuring_is_one_job_for_each_run_and_shot():
    sweeps = {"train_episodes": [10, 20]}
    study = plan(methods=["proto_net", "baseline_pp"], shots=[1, 5], rhos=[1], sweeps=sweeps)
    assert len(study.measurements) == len({each.path for each in study.measurements}) == 8
    assert max(len(each.budgets) for each in study.measurements) == 3
    assert plan(bounds={"methods": []}, sweeps=sweeps).measurements == []


@pytest.mark.parametrize(
    ("change", "repeated"),
    [
        ({"delta": 0.01, "v": 9, "c0": 2}, False),
        ({"rho": 2}, True),
        ({"episodes": 9}, True),
        ({"draws": 9}, True),
        ({"examples": "support"}, True),
    ],
)
def test_only_what_affects_a_measurement_repeats_it(change, repeated):
    def paths(**settings):
        return {each.path for each in plan(**settings).measurements}

    assert (paths(bounds=change) != paths()) == repeated
    assert runs(bounds=change) == runs()


def test_a_runs_name_is_the_same_in_every_release():
    """If this fails, every run that users have stored would be trained again."""
    study = plan(methods=["proto_net"], losses=["multi_margin"], shots=[5], rhos=[1], augment=True)
    assert list(study.trainings) == [
        "results/runs/glyphs/proto_net-multi_margin-5shot-rho1-seed0-0596edb2a2"
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"train_episodes": 7, "pretrain_epochs": 3},
        {"test_episodes": 9},
        {"device": "cpu"},
        {"seeds": [1, 0]},
        {"rhos": [10, 5, 1.0, 0.1]},
        {"shots": [1, 5, 10, 20]},
        {"options": {"baseline_pp": {"head_loss": "cross_entropy"}}},
        {"augment": "auto", "test_crop": True},
    ],
)
def test_changes_that_keep_every_run(change):
    assert runs() <= runs(**change)


def test_both_spellings_of_the_resized_crop_name_one_run():
    assert runs(augment="resized_crop") == runs(augment=True)


@pytest.mark.parametrize(
    ("change", "affected"),
    [
        ({"learning_rate": 0.01}, lambda name: True),
        ({"precision": "bfloat16"}, lambda name: True),
        ({"augment": "padded_crop"}, lambda name: True),
        ({"test_crop": False}, lambda name: True),
        ({"way": 3}, lambda name: "baseline_pp" not in name),
        ({"validate_every": 50}, lambda name: "baseline_pp" not in name),
        ({"pretrain_batch_size": 16}, lambda name: "baseline_pp" in name),
        ({"options": {"maml": {"first_order": True}}}, lambda name: "maml" in name),
        ({"overrides": {"proto_net": {"augment": False}}}, lambda name: "proto_net" in name),
    ],
)
def test_changes_that_replace_exactly_the_runs_affected(change, affected):
    assert runs() - runs(**change) == set(filter(affected, runs())) != set()


def test_a_local_source_is_known_by_its_content(workdir):
    (workdir / "a" / "rose").mkdir(parents=True)
    (workdir / "a" / "rose" / "1.jpg").write_bytes(b"one")
    first = runs({"plants": {"source": "a"}})
    os.utime(workdir / "a" / "rose" / "1.jpg", (0, 0))
    (workdir / "a" / ".DS_Store").write_bytes(b"litter")
    shutil.move(workdir / "a", workdir / "b")
    assert runs({"plants": {"source": "b"}}) == first
    for name, content in (("1.jpg", b"two"), ("2.jpg", b"one")):
        (workdir / "b" / "rose" / name).write_bytes(content)
        assert runs({"plants": {"source": "b"}}).isdisjoint(first)


def test_a_missing_source_stops_only_the_studies_that_use_it():
    planner = Planner({"datasets": {"cub": {"source": "nowhere"}}})
    path = Planner({}).study("demo").evaluations[0].path
    assert planner.find(path)[1].path == path
    with pytest.raises(UserError, match=r"datasets\.cub\.source: there is nothing at .*nowhere"):
        planner.study("paper")


def test_an_untrained_network_is_not_repeated_for_each_rho():
    untrained = plan(train_episodes=0, shots=[5], losses=["multi_margin"])
    sizes = {cell.method: len(cell.candidates) for cell in untrained.cells}
    assert (sizes["proto_net"], sizes["maml"]) == (1, 3)


def test_a_queued_job_is_found_in_its_own_study_as_that_was_started():
    shared = {"datasets": ["glyphs"], "methods": ["proto_net"], "losses": ["multi_margin"]}
    studies = {"a": shared | {"sweeps": {"train_episodes": [5]}}, "b": shared | {"device": "cpu"}}
    plan = Planner({"studies": studies}).plan("b")
    assert plan.file.exists()
    evaluation = plan.study.cells[0].candidates[1]
    for config in ({"studies": studies}, {"defaults": {"learning_rate": 0.5}}):
        _, found = Planner(config).find(evaluation.path)
        assert (found.training.path, found.training.device) == (evaluation.training.path, "cpu")


@pytest.mark.parametrize("name", ["paper", "saml", "demo"])
def test_every_report_can_be_cleared_away(name, workdir):
    study = Planner({"defaults": {"score_untrained": True}}).study(name)
    mine = {"tables/table1 copy.tex", "figures/mine.png", "figures/theory.svg", "summary.csv.bak"}
    for report in [*registry.files(study), *mine]:
        write_text(workdir / report, "")
    registry.remove_reports(workdir)
    assert {path.relative_to(workdir).as_posix() for path in workdir.rglob("*.*")} == mine


def test_variants_that_share_a_run_are_each_measured():
    variants = {
        "baseline_pp": {"a": {}, "b": {"options": {"head_loss": "cross_entropy"}}},
        "proto_net": {"a": {"train_episodes": 5}, "b": {"train_episodes": 9}},
    }
    study = plan(methods=[*variants], variants=variants, shots=[5], losses=["cross_entropy"])
    assert len(study.trainings) == 2
    for each in study.evaluations:
        job = study.measurement_of(each)
        assert job.options == each.options and each.budget in job.reported


def test_a_method_that_is_only_swept_is_checked_and_gets_its_plug_in():
    settings = {"methods": ["maml"], "sweeps": {"rhos": [1]}}
    with pytest.raises(UserError, match="ProtoNet has nothing to train"):
        plan(freeze_backbone=True, **settings)
    settings["overrides"] = {"proto_net": {"backbones": ["strided"]}}
    plugins = {"backbones": {"strided": str(ROOT / "examples/strided.py")}}
    study = Planner({"plugins": plugins, "studies": {"mine": settings}}).study("mine")
    (cell, *_) = study.sweep_cells["rhos"]
    assert "def backbone" in cell.candidates[0].training.run.plugins["backbone"]


def test_a_sweep_takes_the_first_variant_that_has_its_dataset():
    variants = {"proto_net": {"a": {"datasets": ["cub"]}, "b": {}}}
    settings = {"datasets": ["glyphs", "cub"], "variants": variants, "sweeps": {"rhos": [1]}}
    assert Planner({"studies": {"mine": settings}}).study("mine").sweeps.method == "proto_net/b"
