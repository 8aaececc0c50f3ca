"""No result outlives the weights or the code that gave it, and no command loses a model."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

import metamargin
from metamargin import catalogue
from metamargin.cli.retrain import Retraining
from metamargin.errors import UserError
from metamargin.jobs import dispatch
from metamargin.planning import study_file
from metamargin.planning.graph import Graph
from metamargin.planning.planner import Planner
from metamargin.planning.set_aside import REPLACED
from metamargin.report.notes import data_notes
from metamargin.report.results import results_of
from metamargin.report.summary import row
from metamargin.run import START
from metamargin.storage import tensorfiles
from metamargin.storage.integrity import weights_digest
from tests.api.conftest import STUDY
from tests.small import write_class_folders

DEFAULTS = STUDY | {"methods": ["proto_net"], "losses": ["cross_entropy"], "datasets": ["own"]}
STUDIES = {
    "quick": {"train_episodes": 1},
    "full": {"train_episodes": 2},
    "parent": {"methods": ["baseline"]},
    "child": {"methods": ["meta_baseline"]},
    "head": {"methods": ["simple_shot"], "options": {"simple_shot": {"features": "centred"}}},
}


@pytest.fixture(autouse=True)
def _project(workdir, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    write_class_folders(workdir / "images")
    config = {"datasets": {"own": {"source": "images"}}, "defaults": DEFAULTS, "studies": STUDIES}
    Path("mine.yaml").write_text(yaml.safe_dump(config))


def planned(name):
    return Planner({}, [Path("mine.yaml")]).plan(name)


def due(name):
    return Graph(planned(name), fixed=False).due()


def run(name):
    """Do what the workflow finds due, and return the study."""
    plan = planned(name)
    for path in [*due(name), f"results/{name}/study.json"]:
        if path.endswith("study.json") or not path.startswith("results"):
            dispatch.make(Path(path), plan, dispatch.Resources("cpu", 1, 0))
    for path in due(name):
        dispatch.make(Path(path), plan, dispatch.Resources("cpu", 1, 0))
    assert due(name) == []
    return plan.study


def edit_record(path, **changes):
    record = json.loads(Path(path).read_text()) | changes
    Path(path).write_text(json.dumps({key: x for key, x in record.items() if x is not None}))


def test_retraining_twice_keeps_the_model_of_a_study_with_a_larger_budget():
    model = Path(run("full").evaluations[0].model)
    content = model.read_bytes()
    for _ in range(2):
        retraining = Retraining.of(run("quick"), [])
        assert (
            f"'full' would train these anew at its next run:\n{model.parent}"
            in retraining.describe()
        )
        retraining.carry_out()
    assert [path.read_bytes() for path in REPLACED.rglob(model.name)] == [content]


def test_retraining_a_run_takes_along_another_studys_that_start_from_it():
    child = run("child").evaluations[0]
    Retraining.of(run("parent"), []).carry_out()
    run("parent")
    assert not Path(child.model).exists() and child.path in due("child")


@pytest.mark.parametrize("differs", [True, False])
def test_a_run_follows_the_weights_that_it_starts_from(differs):
    child = run("child").evaluations[0]
    parent, before = Path(child.training.start), Path(child.model).read_bytes()
    if differs:
        arrays, record = tensorfiles.load(parent, "model")
        tensorfiles.save(parent, "model", {name: 2 * x for name, x in arrays.items()}, record)
    else:  # it is made again from its checkpoint, bit for bit
        parent.unlink()
    assert {child.training.path, child.path} <= {*due("child")}
    old_weights = weights_digest(Path(child.model))
    run("child")
    assert (weights_digest(Path(child.model)) != old_weights) == differs
    kept = next(REPLACED.glob(f"*/{Path(child.model).parent.name}/model-*"), Path(child.model))
    assert kept.read_bytes() == before


def test_a_head_is_evaluated_again_after_a_change_of_code_and_can_be_retrained():
    study = run("head")
    (job,) = study.evaluations
    for code in ("edited", None):  # the second as release 0.1 left it
        edit_record(job.path, code=code)
        assert due("head") == [job.path]
        run("head")
    Retraining.of(study, ["simple_shot"]).carry_out()
    assert due("head") == [job.path]


def test_a_trained_method_that_an_earlier_release_scored_is_left_alone():
    edit_record(run("quick").evaluations[0].path, code=None)
    assert due("quick") == []


def test_the_model_of_a_row_that_needs_no_training_gives_the_rows_accuracy():
    (result,) = results_of(run("head").cells)
    model, shape = row(result)["model"], {"way": 3, "shot": 2, "query": 2, "episodes": 8}
    assert metamargin.load(model).opened.info.title == "SimpleShot"
    # A folder has no training classes to centre on, so the file must bring their mean.
    for data in ("own", "images/test"):
        score = metamargin.evaluate(model, data, configfile="mine.yaml", **shape)
        assert score.accuracies.tolist() == result.accuracies
    Path(result.evaluation.model).unlink()
    with pytest.raises(UserError, match="holds only a head"):
        metamargin.load(model)


def test_a_run_from_before_a_correction_is_marked_but_not_in_an_earlier_record(monkeypatch):
    run("quick")
    corrected = replace(catalogue.METHODS["proto_net"], corrected_in="99.0")
    monkeypatch.setitem(catalogue.METHODS, "proto_net", corrected)
    catalogue.method_info.cache_clear()
    try:
        now, then = planned("quick").study, study_file.read(Path("results/quick/study.json"))
        notes = ["".join(data_notes(results_of(study.cells))) for study in (now, then)]
    finally:
        catalogue.method_info.cache_clear()
    assert ["version 99.0 corrected" in note for note in notes] == [True, False]


def test_setting_a_run_aside_twice_keeps_a_later_checkpoint():
    folder = Path(run("quick").evaluations[0].training.folder)
    (folder / "checkpoint-39000.safetensors").write_text("of a larger budget")
    for _ in range(2):
        Retraining.of(run("quick"), []).carry_out()
    assert len([*REPLACED.rglob("checkpoint-39000.*")]) == 1


def test_a_model_with_other_weights_is_evaluated_again():
    (job,) = run("quick").evaluations
    arrays, record = tensorfiles.load(Path(job.model), "model")
    tensorfiles.save(Path(job.model), "model", {name: 2 * x for name, x in arrays.items()}, record)
    assert due("quick") == [job.path]


def test_a_run_trained_from_python_records_the_weights_that_it_started_from():
    model = metamargin.train("own", "meta_baseline", shot=2, configfile="mine.yaml")
    parent = next(Path("results/runs/own").glob("baseline-*/model-*"))
    assert model.path.with_name(START).read_text() == weights_digest(parent)
