"""A working directory that the first release made, continued by today's code."""

import re
import shutil
import subprocess
import tarfile

import pytest

from metamargin.runtime.project import ROOT
from tests.small import outcome
from tests.workflow.project import Project, run

RELEASE = "91adad6"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = ["git", "archive", "--output", folder / "tar", RELEASE]
    if subprocess.run(archive, cwd=ROOT).returncode:
        pytest.skip(f"this copy lacks the history back to {RELEASE}")
    with tarfile.open(folder / "tar") as files:
        files.extractall(folder, filter="data")
    return folder


def test_finished_runs_stay_and_an_unfinished_one_resumes_to_the_same_weights(release, tmp_path):
    project = Project(
        tmp_path,
        methods=["proto_net", "baseline_pp", "nearest"],
        sweeps={"train_episodes": [2, 6]},
        bounds={"methods": ["proto_net"], "episodes": 4, "draws": 2},
    )
    project.config["plugins"] = {"methods": {"nearest": f"{release}/examples/nearest_neighbour.py"}}
    project.set()
    command = [release / "Snakefile" if x == ROOT / "Snakefile" else x for x in project.command()]
    run(command, tmp_path)
    summary, episodes = project.rows(), project.rows("mine/episodes.csv")
    (stopped,) = tmp_path.glob("results/runs/photos/proto_net-*")
    expected = outcome(stopped, 6)
    # Leave what a kill after the first budget leaves.
    for pattern in ("checkpoint-6.*", "model-6.*", "trained-*", "evaluated-*", "measured-*"):
        for path in stopped.glob(pattern):
            path.unlink()
    for path in (tmp_path / "results/mine").iterdir():
        if path.name != "study.json":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    others = [path for path in tmp_path.glob("results/runs/*/*/*") if path.parent != stopped]
    # A plug-in is evaluated again, now with its queries shuffled.
    others = [path for path in others if not path.match("nearest-*/evaluated-*")]
    written = [path.stat().st_mtime_ns for path in others]

    output = project.snakemake()
    assert re.findall(r"resuming from step (\d+)", output) == ["2"]
    assert [path.stat().st_mtime_ns for path in others] == written
    assert outcome(stopped, 6) == expected
    assert project.rows("mine/episodes.csv") == episodes
    assert [row["model"] for row in project.rows()] == [row["model"] for row in summary]
