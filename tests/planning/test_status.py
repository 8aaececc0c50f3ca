import json
import os
import re
import socket
from collections import Counter
from pathlib import Path

import psutil
import pytest

from metamargin import __version__
from metamargin.cli import main
from metamargin.fingerprint import training_fingerprint
from metamargin.planning import study_file
from metamargin.planning.planner import Planner
from metamargin.report.progress import StudyWatch
from metamargin.runtime import workflows
from metamargin.storage.files import failure_note, log_file, try_lock, write_record, write_text
from tests.planning.unfinished import CONFIG, MINE, finish, planned

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.fixture
def study():
    return planned()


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
        study_file.write(Planner({}).study(name), path)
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


def test_status_counts_the_runs_of_other_code(study, capsys):
    trainers = [("old", __version__), ("old", __version__), (None, __version__), ("old", "0.1.0")]
    for job, (code, version) in zip(study.evaluations, trainers, strict=True):
        finish(job)
        code = code or training_fingerprint(job.training.run)
        provenance = [{"code": code, "versions": {"metamargin": version}}]
        write_record(Path(job.path), "evaluation", {"training": {"provenance": provenance}})
    assert main(["status", *MINE]) == 0
    output = capsys.readouterr().out
    assert "2 of the 4 runs" in output and "metamargin retrain mine --method proto_net" in output


def test_retrain_moves_nothing_when_it_only_lists_or_must_refuse(study, capsys):
    done, running, *_ = study.evaluations
    finish(done), finish(running)
    assert main(["retrain", *MINE, "--dry-run"]) == 0
    assert done.training.folder in capsys.readouterr().out
    assert main(["retrain", *MINE, "--method", "protonet"]) == 1
    assert "Did you mean 'proto_net'?" in capsys.readouterr().err
    with log_file(Path(running.path)).open("w") as log:
        assert try_lock(log)
        assert main(["retrain", *MINE]) == 1
    assert "is running" in capsys.readouterr().err and Path(done.model).exists()


def test_a_run_between_two_jobs_is_running_while_its_workflow_lives(study, capsys):
    write_text(Path(study.evaluations[0].training.path), "")
    other = workflows.Workflow("elsewhere", 1, 0, ["mine"])
    write_text(other.file, json.dumps(other._asdict()))
    assert main(["status", *MINE]) == 0
    assert "0 done, 1 running, 0 failed, 3 left" in capsys.readouterr().out


def test_status_and_the_live_view_agree(capsys):
    write_text(Path("mine.yaml"), CONFIG.replace(", bounds: {methods: []}", ""))
    plan = Planner({}, [Path("mine.yaml")]).plan("mine")
    measured, unmeasured, failed_before, failed_now = plan.study.evaluations
    process = psutil.Process(os.getppid())
    age = round(process.create_time() - psutil.boot_time(), 1)
    workflow = workflows.Workflow(socket.gethostname(), process.pid, age, ["mine"])
    write_text(workflow.file, json.dumps(workflow._asdict()))
    old_note = failure_note(Path(failed_before.training.path))
    write_text(old_note, "It broke last time.")
    os.utime(old_note, (1, 1))

    watch = StudyWatch(plan)
    finish(measured), finish(unmeasured)
    write_text(Path(plan.study.measurement_of(measured).path), "")
    write_text(failure_note(Path(failed_now.training.path)), "It broke.")
    watch.update()
    assert Counter(watch.states.values()) == {"done": 1, "running": 1, "failed": 1, "left": 1}
    assert main(["status", *MINE]) == 0
    assert "1 done, 1 running, 1 failed, 1 left" in capsys.readouterr().out
