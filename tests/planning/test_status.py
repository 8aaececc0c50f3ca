import os
import re
from pathlib import Path

import pytest

from metamargin.cli import main
from metamargin.planning.planner import Planner
from metamargin.storage.files import failure_note, log_file, try_lock, write_record, write_text
from tests.planning.unfinished import MINE, finish, planned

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
