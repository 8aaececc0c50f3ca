"""Whatever is lost, damaged or killed, the plain command ends with the same accuracies."""

import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from metamargin.cli import main
from tests.workflow.project import Project, rules_in

pytestmark = pytest.mark.slow

KINDS = [
    *(f"resources/stores/*/{name}" for name in ("images.npy", "index.json", "complete")),
    *(f"resources/datasets/*/{name}" for name in ("split.json", "*.safetensors")),
    *(f"results/runs/*/*/{name}" for name in ("model-*", "trained-*.json", "curve.csv")),
    *(f"results/runs/*/*/{name}-*.json" for name in ("evaluated", "measured")),
    *(f"results/mine/{name}" for name in ("study.json", "summary.csv", "figures/*.png")),
]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    bounds = {"methods": ["proto_net"], "episodes": 2, "draws": 2}
    project = Project(tmp_path_factory.mktemp("whole"), bounds=bounds)
    project.snakemake()
    return project


def test_each_kind_of_file_is_made_again(whole, tmp_path):
    shutil.copytree(whole.folder, tmp_path / "copy")
    project = Project(tmp_path / "copy", **whole.config["studies"]["mine"])
    dice = random.Random(0)
    for kind in KINDS:
        path = dice.choice(sorted(project.folder.glob(kind)))
        content = path.read_bytes()
        if content and dice.random() < 0.6:
            os.truncate(path, dice.randrange(len(content)))
        else:
            path.unlink()
        rules = rules_in(project.snakemake())
        assert path.stat().st_size == len(content), kind
        assert project.rows("mine/episodes.csv") == whole.rows("mine/episodes.csv"), kind
        assert not (kind.startswith("resources") and "evaluate_model" in rules), kind


def test_a_lost_store_is_prepared_before_a_new_run_needs_it(whole, tmp_path):
    shutil.copytree(whole.folder, tmp_path / "copy")
    project = Project(tmp_path / "copy", seeds=[0, 1])
    shutil.rmtree(project.folder / "resources/stores")
    rules = rules_in(project.snakemake("results/mine/summary.csv"))
    assert [x for x in rules if x != "record_study"][:3] == [
        "prepare_images",
        "train_run",
        "evaluate_model",
    ]


def start(project):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # nohup would have it ignored
    process = subprocess.Popen(
        project.command(), cwd=project.folder, start_new_session=True, **quiet
    )
    signal.signal(signal.SIGHUP, inherited)
    return process


def wait_for(pattern, project, process):
    while not any(project.folder.glob(pattern)):
        assert process.poll() is None
        time.sleep(0.01)


def test_the_same_command_goes_on_after_kills_at_random_moments(whole, tmp_path):
    project, dice = Project(tmp_path, **whole.config["studies"]["mine"]), random.Random(0)
    stages = ["resources/stores/*", "results/runs/*/*/checkpoint-*", "results/runs/*/*/eval*.json"]
    for stage, number in zip(stages, (signal.SIGKILL, signal.SIGHUP, signal.SIGKILL), strict=True):
        process = start(project)
        wait_for(stage, project, process)
        time.sleep(dice.uniform(0, 0.5))
        os.killpg(process.pid, number)
        assert process.wait() == -number and any(tmp_path.glob(".snakemake/locks/*"))
    project.snakemake()
    assert project.rows("mine/episodes.csv") == whole.rows("mine/episodes.csv")
    assert (tmp_path / "results/mine/report.html").exists()


def test_a_live_workflow_keeps_its_lock_and_a_second_is_told_to_wait(tmp_path, workdir, capsys):
    project = Project(tmp_path)
    project.config["studies"]["other"] = project.config["studies"]["mine"] | {"seeds": [1]}
    project.set()
    process = start(project)
    try:
        wait_for("results/mine/study.json", project, process)
        os.killpg(process.pid, signal.SIGSTOP)
        output = project.snakemake("other", succeeds=False)
        assert f"process {process.pid}" in output and "Wait for it" in output
        assert "unlock" not in output and any(tmp_path.glob(".snakemake/locks/*"))
        assert main(["status", "mine"]) == 0
        assert "Its workflow is running." in capsys.readouterr().out
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
