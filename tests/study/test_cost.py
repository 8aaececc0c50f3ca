import os
import re
from pathlib import Path

import pytest

from metamargin.cli import main, plan
from metamargin.files import failure_note, log_file, try_lock, write_record, write_text
from metamargin.study import cost
from metamargin.study.planner import Planner
from metamargin.training import stopwatch

pytestmark = pytest.mark.usefixtures("workdir")

CONFIG = """
studies:
  mine: {datasets: [glyphs], methods: [proto_net], shots: [5], rhos: [1, 2, 3], image_size: 16,
         train_episodes: 1000, validate_every: 250, device: cpu, bounds: {methods: []}}
"""
MINE = ("mine", "--configfile", "mine.yaml")


@pytest.fixture
def study():
    write_text(Path("mine.yaml"), CONFIG)
    return Planner({}, [Path("mine.yaml")]).study("mine")


def finish(evaluation):
    for path in (evaluation.training.path, evaluation.model, evaluation.path):
        write_text(Path(path), "")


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


def test_status_tells_the_four_states_apart(study, capsys):
    done, running, failed, _ = study.evaluations
    finish(done)
    write_text(failure_note(Path(failed.training.path)), "It broke.\n    (see the.log)")
    write_text(Path(running.training.folder, "checkpoint-500.safetensors"), "")
    with log_file(Path(running.training.path)).open("w") as log:
        assert try_lock(log)
        assert main(["status", *MINE]) == 0
    output = capsys.readouterr().out
    assert "4 runs: 1 done, 1 running, 1 failed, 1 left" in output
    name = running.training.folder.removeprefix("results/runs/")
    assert name.startswith("glyphs/proto_net-multi_margin-5shot-rho1-seed0-")
    assert f"running: {name}, last saved at step 500" in output and "(see the.log)" in output
    assert main(["status", *MINE]) == 0
    assert f"stopped: {name}, last saved" in capsys.readouterr().out


def test_a_bare_status_means_the_configs_study_or_else_the_latest(capsys):
    def meant(*arguments):
        assert main(["status", *arguments]) == 0
        return re.match(r"The study '(\w+)'", capsys.readouterr().out)[1]

    def start(name, time):
        path = Path("results", name, "study.json")
        write_record(path, "study", Planner({}).study(name).record())
        os.utime(path, (time, time))

    assert meant() == "paper"
    start("saml", 3)
    start("demo", 2)
    assert (meant(), meant("demo"), meant("paper")) == ("saml", "demo", "paper")
    start("paper", 1)
    assert meant() == "paper"


def test_several_config_files_are_given_as_to_snakemake(study, capsys):
    write_text(Path("more.yaml"), "studies: {mine: {seeds: [0, 1]}}")
    for files in (["more.yaml"], ["--configfile", "more.yaml"]):
        assert main(["status", *MINE, *files]) == 0
        assert "'mine' has 8 runs" in capsys.readouterr().out
