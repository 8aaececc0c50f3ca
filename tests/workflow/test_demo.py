"""The demo, as `make demo` runs it."""

import math
from pathlib import Path

import pytest

from metamargin.data.episodes import Episodes
from metamargin.data.splits import Split
from metamargin.data.transforms import Transform
from metamargin.evaluation.scoring import Scorer
from metamargin.models import building, saved
from metamargin.planning.planner import Planner
from tests.small import CPU, PAIRS
from tests.workflow.project import Project

pytestmark = pytest.mark.slow
METHODS = Planner({}).config["studies"]["demo"].keys["methods"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("demo"))
    project.output = project.snakemake("demo")
    return project


def test_it_is_well_above_chance_and_says_what_it_is(demo):
    rows = demo.rows("demo/summary.csv")
    assert len(rows) == 16
    assert all(float(row["accuracy"]) > 40 and "demonstration" in row["note"] for row in rows)
    assert "demonstration" in (demo.folder / "results/demo/tables.tex").read_text()
    assert "To run the paper" in demo.output
    assert "Nothing to be done" in demo.snakemake("demo")


def test_it_certifies_every_model_and_bounds_proto_net(demo):
    rows = demo.rows("demo/bounds.csv")
    errors = [row for row in rows if (row["bound"], row["of"]) == ("binomial_kl", "error")]
    assert len(errors) == 16
    for row in errors:  # never looser than Hoeffding's bound, by Pinsker's inequality
        hoeffding = math.sqrt(-math.log(float(row["delta"])) / (2 * int(row["episodes"])))
        assert 0 < float(row["confidence_term"]) <= hoeffding + 1e-6
    theorems = [(row["method"], row["vacuous"]) for row in rows if row["bound"] == "theorem_1"]
    assert theorems == [("proto_net", "True")] * 4
    assert len(demo.rows("demo/comparisons.csv")) == 8
    assert [row["paper"] for row in demo.rows("demo/claims.csv")] == ["guan"] * 7
    assert {row["swept"] for row in demo.rows("demo/figures/theory.csv")} == {
        "n",
        "m",
        "rho",
        "way",
    }


@pytest.mark.parametrize(("method", "loss"), [pair for pair in PAIRS if pair[0] in METHODS])
def test_training_clearly_beats_the_untrained_network(demo, method, loss, monkeypatch):
    monkeypatch.chdir(demo.folder)
    cells = {(each.method, each.loss, each.shot): each for each in Planner({}).study("demo").cells}
    (evaluation,) = cells[method, loss, 5].candidates
    run, test = evaluation.training.run, Episodes.load(Path(evaluation.test.path))
    episodes = Episodes(test.part, test.shape, test.rows[:60])
    scorer = Scorer(
        Split.open(Path(evaluation.test.dataset.split)), episodes, Transform(run.image_size), CPU
    )
    trained, record = saved.load(Path(evaluation.model))
    untrained = building.build(run, record["outputs"], "float32")
    assert (scorer.accuracies(trained) - scorer.accuracies(untrained)).mean() > 10
