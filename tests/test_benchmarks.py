"""The counts that stand in for a GPU, and `make gpu`."""

import os
import re
import sys
import time
from collections import Counter
from functools import partial

import pytest

from benchmarks.counts import count_update
from benchmarks.gpu import deadlines, page
from benchmarks.gpu.deadlines import Part
from benchmarks.gpu.sizes import SIZES
from benchmarks.ours import run_of
from metamargin.planning.planner import Planner
from metamargin.runtime.project import ROOT
from tests.workflow.project import run


@pytest.mark.parametrize(
    ("method", "kernels", "gigabytes"),
    [("maml", 2200, 60), ("metaopt_net", 1000, 4.1), ("matching_net", 700, 8.6)],
)
def test_an_update_keeps_to_its_kernels_and_traffic(method, kernels, gigabytes):
    counts = count_update(run_of(method, "float32"))
    assert counts.kernels <= kernels and counts.traffic <= gigabytes * 1e9


def test_a_part_that_hangs_dies_or_fails_costs_only_its_own_time():
    def work(name, ending):
        yield ("before", name), os.getpid()
        ending()
        yield ("after", name), os.getpid()

    endings = {"hangs": lambda: time.sleep(1000), "dies": lambda: os._exit(1)}
    endings |= {"fails": lambda: 1 / 0, "works": lambda: None}
    parts = [Part(name, 1, partial(work, name, ending)) for name, ending in endings.items()]
    figures = dict(deadlines.run(parts, time.monotonic() + 60))
    assert [kind for kind, _ in figures if kind != "before"] == [
        *("cut off", "failure", "failure", "after")
    ]
    assert figures["failure", "fails"] == "ZeroDivisionError: division by zero"
    with pytest.raises(ProcessLookupError):
        os.kill(figures["before", "hangs"], 0)


def test_no_part_outlasts_the_whole():
    parts = [Part(name, 1000, partial(time.sleep, 1000)) for name in ("first", "second")]
    figures = dict(deadlines.run(parts, time.monotonic() + 0.1))
    assert [*figures.values()] == ["It ran out of time.", "No time was left for it."]


def test_the_page_gives_ratios_and_hours_and_no_total_of_a_part():
    figures = {("rate", "maml", "ours"): 150, ("rate", "maml", "plain"): 30}
    figures |= {("seconds", "maml", shot): shot * 0.006 for shot in (5, 10, 20)}
    figures |= {("seconds", "proto_net", 5): 1, ("cut off", "proto_net: ours"): "Late."}
    text = page.render(figures, "cuda")
    assert "| MAML | 5.0× | 150 | – | 30 | – | – |" in text and "- proto_net: ours: Late." in text
    assert "| – | 28 | – | – | – | – | – |" in text


def test_the_hours_are_of_the_papers_runs(workdir):
    runs = Counter()
    for job in Planner({}).study("paper").trainings.values():
        if job.run.way in (None, 5) and job.run.rho in (None, 0.1, 1, 10):  # not the sweeps
            updates = max(job.budgets) * (150 if job.run.batch_size else 1)
            runs[job.run.method, job.run.shot, updates] += 1
    assert set(runs.values()) == {page.RUNS}
    assert {(method, updates) for method, _, updates in runs} == page.UPDATES.items()
    assert {shot for _, shot, _ in runs} == {None, *SIZES["cuda"].shots}


#: Hides libraries that a GPU machine may lack, or have only an old version of. It also refuses what
#: would start CUDA in the process that the parts are forked from.
BARE_MACHINE = """
import os
import sys

sys.modules.update(dict.fromkeys("snakemake jsonschema easyfsl pandas scipy matplotlib".split()))
if "benchmarks.gpu" in sys.orig_argv:
    import filelock
    import torch

    del filelock.SoftFileLease
    parent, is_available = os.getpid(), torch.cuda.is_available
    torch.cuda.is_available = lambda: os._exit(9) if os.getpid() == parent else is_available()
"""


@pytest.mark.slow
def test_make_gpu_is_rehearsed_on_a_bare_cpu(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(BARE_MACHINE)
    command = [sys.executable, "-m", "benchmarks.gpu", "--device", "cpu", "--minutes", "60"]
    only = ["--only", "proto_net", "baseline_pp", "tests/"]
    run([*command, *only], ROOT, OUT=str(tmp_path), PYTHONPATH=f"workflow:{tmp_path}")
    text = (tmp_path / "gpu.md").read_text()
    assert re.search(r"\| ProtoNet \| [\d.]+× (\| [\d.,]+ ){4}\| – \|", text), text
    assert re.search(r"\| [\d.,]+ (\| – ){4}\| [\d.,]+ \| – \|", text), text
    assert "- easyfsl: It is not installed." in text and "Cut off" not in text
