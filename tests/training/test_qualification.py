"""A card's trials of the fast choices. Here the card is the CPU, under Triton's interpreter."""

import json
import logging
import shutil
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

from metamargin.catalogue import TRAINED
from metamargin.kernels import routes
from metamargin.methods import maml
from metamargin.models import classes
from metamargin.training import graphs
from metamargin.training.choices import PLAIN, Choice
from metamargin.training.qualification import comparison, trials, verdicts
from metamargin.training.qualification.cases import Case, choices_for
from metamargin.training.qualification.trials import Outcome
from metamargin.training.samplers import sampler_of
from tests.small import CPU, outcome, small_run
from tests.workflow.project import Project, run

GRAPH, TRITON, BOTH = Choice(graph=True), Choice(triton=True), Choice(triton=True, graph=True)


@pytest.fixture
def sampler(split):
    return lambda *given, **changes: sampler_of(
        small_run(*given, **changes), split.subsets["train"], CPU
    )


@pytest.fixture
def asked(workdir, monkeypatch):
    """The cases that are put on trial. Triton wins each."""
    cases = []

    def try_out(case, choices, device):
        cases.append(case)
        time.sleep(0.05)
        return [Outcome(TRITON, 2)]

    monkeypatch.setenv("XDG_CACHE_HOME", str(workdir / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(workdir))  # where the cache goes, failing that
    monkeypatch.setenv("METAMARGIN_KERNELS", "pytorch")  # or the C kernels would be built there
    monkeypatch.setattr(verdicts, "choices_for", lambda *_: [TRITON])
    monkeypatch.setattr(trials, "run", try_out)
    return cases


def test_what_may_be_tried(monkeypatch):
    gpu, loss = torch.device("cuda"), {"loss": "def loss(scores, labels): ..."}
    monkeypatch.setattr(routes, "has_triton", lambda: True)
    assert choices_for(small_run(), gpu) == [GRAPH, TRITON, BOTH]
    assert choices_for(small_run(), CPU) == []
    assert choices_for(replace(small_run(), plugins=loss), gpu) == [TRITON]
    assert choices_for(replace(small_run(), plugins={"method": f"{classes.HEADER}A"}), gpu) == []
    monkeypatch.setenv("METAMARGIN_KERNELS", "pytorch")
    assert choices_for(small_run(), gpu) == [GRAPH]


@pytest.mark.parametrize(
    ("speeds", "chosen", "left_out"),
    [((3, 0.8, 5), BOTH, 0), ((3, 1.2, 2), GRAPH, 2), ((0.9, 0.8, 1), PLAIN, 3)],
)
def test_the_fastest_choice_is_used(speeds, chosen, left_out):
    outcomes = [*map(Outcome, (GRAPH, TRITON, BOTH), speeds)]
    assert trials.best(outcomes) == chosen
    assert sum(text.startswith("Not using") for text, _ in trials.explain(outcomes)) == left_out


@pytest.mark.parametrize(
    ("faulty", "requests", "chosen"),
    [
        (GRAPH, [[GRAPH, TRITON, BOTH], [TRITON]], TRITON),
        (TRITON, [[GRAPH, TRITON, BOTH]], GRAPH),
        (PLAIN, [[GRAPH, TRITON, BOTH]], PLAIN),
    ],
)
def test_a_fault_costs_only_the_choices_that_include_it(faulty, requests, chosen, monkeypatch):
    def in_a_process(case, choices, device):
        assert choices == requests.pop(0)
        for choice in [PLAIN, *choices]:
            yield Outcome(choice, 2, "crashed" if choice == faulty else "")
            if choice == faulty:
                return

    monkeypatch.setattr(trials, "_in_a_process", in_a_process)
    assert trials.best(trials.run(None, [GRAPH, TRITON, BOTH], CPU)) == chosen and not requests


def test_runs_that_start_together_share_one_trial(asked, sampler):
    changes = [{}, {"seed": 1}, {"rho": 0.1}, {"learning_rate": 1, "halve_every": 5}]
    samplers = [sampler(loss="multi_margin", **change) for change in changes]
    with ThreadPoolExecutor(4) as pool:
        chosen = [*pool.map(verdicts.qualified, samplers, ["float32"] * 4)]
    assert chosen == [TRITON] * 4 and len(asked) == 1


def test_a_verdict_holds_for_one_case_card_and_code(asked, sampler, monkeypatch, workdir):
    def is_tried(sampler, precision="float32"):
        asked.clear()
        return verdicts.qualified(sampler, precision) == TRITON and bool(asked)

    monkeypatch.setattr(verdicts, "PACKAGE", workdir)
    assert is_tried(sampler()) and not is_tried(sampler())
    assert is_tried(sampler(), "tf32") and is_tried(sampler(shot=3)) and is_tried(sampler("maml"))
    for path, _ in verdicts.kept(CPU):
        path.write_text("[")
    assert is_tried(sampler())
    (workdir / "kernel.py").write_text("")
    assert is_tried(sampler())
    monkeypatch.setattr(verdicts.cuda, "driver", lambda: "999")
    assert is_tried(sampler())
    monkeypatch.setattr(verdicts.devices.machine, "processor", lambda: "another card")
    assert is_tried(sampler())


def test_a_home_that_cannot_be_written_stops_no_run(asked, sampler, workdir):
    (workdir / "cache").touch()
    assert [verdicts.qualified(sampler(), "float32") for _ in range(2)] == [TRITON] * 2
    assert len(asked) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_trial_that_was_stopped_leaves_no_verdict(number, asked, sampler, monkeypatch, caplog):
    monkeypatch.setattr(trials, "run", lambda *_: [trials._died(TRITON, -number, 1)])
    with caplog.at_level(logging.WARNING):
        assert verdicts.qualified(sampler(), "float32") == PLAIN
    assert "lost its process" in caplog.text and not [*verdicts.kept(CPU)]


def replaying(fault):
    """Stands in for a capture, with one of the faults that a graph can have."""

    def capture(step, example):
        (settings,) = step.__self__.optimiser.param_groups
        rate = float(settings["lr"])
        if fault == "refused":
            raise RuntimeError("not permitted while capturing\nand more")

        def replay(batch):
            if fault == "frozen rate":
                settings["lr"].fill_(rate)
            return step(example if fault == "frozen batch" else batch)

        return replay

    return capture


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        (None, ""),
        ("frozen batch", "gave wrong running statistics"),
        ("frozen rate", "gave wrong step sizes"),
        ("refused", "failed (RuntimeError: not permitted while capturing)"),
    ],
)
def test_a_graph_is_held_to_float64(fault, found, sampler, monkeypatch):
    monkeypatch.setattr(graphs, "_capture", replaying(fault))
    monkeypatch.setattr(graphs, "_on_side_stream", lambda step, batch: step(batch))
    monkeypatch.setattr(comparison, "TURN_SECONDS", 1e-9)
    plain, graph = comparison.compare(Case.of(sampler(), "float32"), [GRAPH], CPU)
    assert not plain.fault and graph.fault.startswith(found)
    assert (graph.speed_up > 0) == (not graph.fault) == (not fault)


def test_one_small_wrong_gradient_is_seen_beside_large_right_ones():
    exact = {"gradients": {"filters": torch.full([100], 5.0), "shift": torch.ones(1)}}
    plain, near, wrong = (
        {"gradients": exact["gradients"] | {"shift": torch.tensor([shift])}}
        for shift in (1.02, 1.07, 1.09)
    )
    assert not comparison.disagreement(near, plain, exact)
    assert "9e-02 against float64" in comparison.disagreement(wrong, plain, exact)
    wrong["gradients"]["shift"] *= torch.nan
    assert comparison.disagreement(wrong, plain, exact)


@pytest.mark.slow
def test_a_missing_second_derivative_is_seen(sampler):
    whole, first_order = (
        Case.of(sampler("maml", options={"first_order": first}), "float32")
        for first in (False, True)
    )
    exact = comparison.Trial(whole, CPU, 2, PLAIN, exact=True).values()
    plain, found = (comparison.Trial(case, CPU, 2, PLAIN).values() for case in (whole, first_order))
    assert comparison.error_of(plain["gradients"], exact["gradients"]) < 0.01
    assert "wrong gradients" in comparison.disagreement(found, plain, exact)
    assert maml.INNER_STEPS == 5


@pytest.mark.slow
@pytest.mark.parametrize("method", TRAINED)
def test_every_method_can_be_held_to_float64(method, sampler):
    case = Case.of(sampler(method, "multi_margin"), "float32")
    exact = comparison.Trial(case, CPU, 2, PLAIN, exact=True).values()
    found = comparison.Trial(case, CPU, 2, PLAIN).values()
    assert not comparison.disagreement(found, exact, exact)


#: A loss, which runs in every process of a study, and so can plant a fault in each.
PLANTER = """
import ctypes
import os
import time
from pathlib import Path

import torch

if fault := os.environ.get("FAULT"):
    from metamargin.kernels.triton import launching

    right = launching.run

    def planted(kernel, grid, arguments, warps, device):
        Path("reached").touch()
        if fault == "crash":
            ctypes.string_at(0)
        if fault == "hang":
            time.sleep(10_000)
        right(kernel, grid, arguments, warps, device)
        for argument in arguments:
            if torch.is_tensor(argument) and argument.is_floating_point() and argument.ndim == 4:
                argument.data[0] = 0

    launching.run = planted


def loss(scores, labels):
    return torch.nn.functional.cross_entropy(scores, labels)
"""


class Study:
    """One run of two small updates, through the real workflow."""

    def __init__(self, folder, **environment):
        (folder / "planter.py").write_text(PLANTER)
        self.folder, self.project = folder, Project(folder)
        self.project.config["plugins"] = {"losses": {"planter": "planter.py"}}
        shape = {"way": 2, "shots": [1], "query": 2, "image_size": 16, "validation_episodes": 1}
        self.project.set(losses=["planter"], train_episodes=2, **shape)
        self.environment = {"XDG_CACHE_HOME": str(folder / "cache"), **environment}
        self.output = self.project.snakemake("results/mine/summary.csv", **self.environment)
        (row,) = self.project.rows()
        self.run = (folder / row["model"]).parent
        self.results = row["accuracy"], outcome(self.run, 2)
        record = json.loads(next(self.run.glob("evaluated-*.json")).read_text())
        (training,), evaluation = record["training"]["provenance"], record["provenance"]
        self.routes = training["kernels"], evaluation["kernels"]

    def again(self, folder, **environment):
        """Run it anew, on the images that it has prepared, and with Triton counted as faster."""
        ignored = shutil.ignore_patterns("results", ".snakemake")
        shutil.copytree(self.folder, folder, ignore=ignored, dirs_exist_ok=True)
        return Study(folder, METAMARGIN_FAVOUR_TRITON="1", **environment)


@pytest.fixture(scope="module")
def plain_study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("plain"))


in_the_interpreter = pytest.mark.skipif(
    torch.cuda.is_available() or not routes.has_triton(), reason="needs Triton, and no GPU"
)


@pytest.mark.slow
@in_the_interpreter
@pytest.mark.parametrize(
    ("fault", "seconds", "cause"),
    [
        ("wrong", "300", "gave wrong running statistics (an error of"),
        ("crash", "300", "crashed its process (Segmentation fault"),
        ("hang", "20", "hung, and was stopped after 20 s"),
    ],
)
def test_a_faulty_kernel_costs_only_its_route(fault, seconds, cause, plain_study, tmp_path):
    study = plain_study.again(tmp_path, FAULT=fault, METAMARGIN_TRIAL_SECONDS=seconds)
    assert study.output.count(f"Not using the Triton route: in its trial it {cause}") == 1
    assert (tmp_path / "reached").exists() and "Traceback" not in study.output
    assert (study.results, study.routes) == (plain_study.results, plain_study.routes)


@pytest.mark.slow
@in_the_interpreter
def test_a_right_kernel_is_used(plain_study, tmp_path):
    study, line = plain_study.again(tmp_path), "Using the Triton route: it agrees with float64"
    assert line in study.output and study.routes == ("triton", plain_study.routes[1])
    (weights, (point,), _), (plain_weights, (plain_point,), _) = (
        x.results[1] for x in (study, plain_study)
    )
    assert weights != plain_weights  # as the routes round differently
    assert point["loss"] == pytest.approx(plain_point["loss"], rel=0.05)
    doctor = [
        sys.executable,
        "-m",
        "metamargin",
        "doctor",
        "--offline",
        "--configfile",
        "mine.yaml",
    ]
    shown = run(doctor, tmp_path, **study.environment)
    assert "ProtoNet, planter, 2-way 1-shot, 16 pixels, float32" in shown and line in shown
