import re
from pathlib import Path

import pytest

from metamargin.cli import main, plan
from metamargin.planning import cost
from metamargin.planning.planner import Planner
from metamargin.storage.files import write_text
from metamargin.training import stopwatch
from tests.planning.unfinished import MINE, finish, planned

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.fixture
def study():
    return planned()


def test_time_is_the_work_left_times_the_speed(study):
    training, images = (
        study.evaluations[0].training,
        {"train": 9000, "validation": 100, "test": 100},
    )
    speed = cost.Speed(start=5, update=1, image=0.01, episode=0.1)
    validation = 100 * 0.01 + 100 * 0.1
    assert cost.training_seconds(training, speed, images) == pytest.approx(1005 + 4 * validation)
    assert cost.training_seconds(training, speed, images, 750) == pytest.approx(255 + validation)
    assert cost.scoring_seconds(study.evaluations[0], speed, images) == pytest.approx(5 + 11 + 61)


def test_rules_ask_for_more_where_the_method_or_shot_takes_more():
    trainings = Planner({}).study("paper").trainings.values()
    jobs = {(each.run.method, each.run.shot): each for each in trainings if each.run.way == 5}
    for need in (cost.memory_mb, cost.minutes):
        assert need(jobs["proto_net", 5]) < need(jobs["proto_net", 20]) < need(jobs["maml", 20])
    assert cost.minutes(jobs["proto_net", 5], attempt=2) == 2 * cost.minutes(jobs["proto_net", 5])
    assert cost.minutes(jobs["maml", 20], attempt=4) == cost.MOST_MINUTES


def test_plan_prices_only_what_is_left(study, monkeypatch, capsys):
    real, measured = stopwatch.measure, []

    def measure(*arguments, **settings):
        measured.append(real(*arguments, **settings))
        return cost.Speed(start=0, update=0.6, image=0, episode=0)

    monkeypatch.setattr(stopwatch, "SECONDS", 0.01)
    monkeypatch.setattr(plan, "measure", measure)
    monkeypatch.setattr(plan, "_start_seconds", lambda: 0)
    finish(study.evaluations[0])
    write_text(Path(study.evaluations[1].training.folder, "checkpoint-500.safetensors"), "")
    assert main(["plan", *MINE, "--cores", "1"]) == 0
    assert re.search(r"ProtoNet +4 +1 +25 min", capsys.readouterr().out)
    (speed,) = measured
    assert speed.update > 0 and speed.image > 0
