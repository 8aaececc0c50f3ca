import re
from pathlib import Path

import pytest

from metamargin.cli import main
from metamargin.planning import cost, order
from metamargin.planning.planner import Planner
from metamargin.training import stopwatch
from tests.workflow.project import Project

pytestmark = pytest.mark.usefixtures("workdir")


def test_two_thirds_of_the_papers_cells_take_under_a_sixth_of_its_modelled_time():
    study = Planner({}).study("paper")
    estimates = map(cost.Estimate, [*study.trainings.values(), *study.scorings])
    seconds = {each.job.path: each.seconds(each.modelled_speed()) for each in estimates}
    times = sorted(order.arrivals(study, seconds))
    assert times[len(times) * 2 // 3 - 1] < sum(seconds.values()) / 6
    assert all(0 < order.priority(each) < 1 for each in study.trainings.values())


def test_plan_says_when_rows_are_in_and_what_would_save_time(monkeypatch, capsys):
    def measure(job, *_):
        return cost.Speed(0, {"maml": 3.6, "proto_net": 0.9}[job.run.method], 0, 0)

    monkeypatch.setattr(stopwatch, "measure", measure)
    Path("mine.yaml").write_text(
        "studies: {mine: {datasets: [glyphs], methods: [maml, proto_net], shots: [5], device: cpu,"
        " train_episodes: 4000, bounds: {methods: []}}}"
    )
    assert main(["plan", "mine", "--configfile", "mine.yaml", "--cores", "1"]) == 0
    text = capsys.readouterr().out
    # Each method has four runs: cross-entropy, and three values of ρ.
    assert re.search(r"ProtoNet +4 h [01] min +2 of 4\nMAML +20 h [01] min +4 of 4", text)
    assert "`rhos: [1]` would save 10 h 0 min (50%)." in text
    assert "Leaving maml out of `methods` would save 16 h 0 min (80%)." in text


@pytest.mark.slow
def test_snakemake_trains_and_evaluates_the_cheapest_first(workdir):
    project = Project(workdir, methods=["maml", "proto_net", "matching_net"])
    output = project.snakemake("results/mine/summary.csv", "--resources", "mem_mb=1100")
    started = re.findall(r"output: results/runs/photos/([a-z_]+)-.*/(trained|evaluated)-", output)
    methods = ("proto_net", "matching_net", "maml")
    assert started == [(each, job) for each in methods for job in ("trained", "evaluated")]
