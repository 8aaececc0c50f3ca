"""A study in which one run fails, and what may and may not be repeated afterwards."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from metamargin.cli import main
from metamargin.runtime.project import ROOT
from tests.workflow.project import Project, run

pytestmark = pytest.mark.slow


#: Answers Snakemake as conda would. Its one environment is the Python that runs the tests.
CONDA = """#!/bin/sh
case "$1" in
    --version) echo "conda 99.0.0" ;;
    info) echo '{{"conda_prefix": "{prefix}", "platform": "linux-64"}}' ;;
    config) echo '{{"get": {{"channel_priority": "strict"}}}}' ;;
    env) for last; do :; done; mkdir -p "$last" ;;
esac
"""


def stand_in_for_conda(prefix):
    """The PATH on which it is found."""
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/conda").write_text(CONDA.format(prefix=prefix))
    (prefix / "bin/conda").chmod(0o755)
    (prefix / "bin/activate").write_text(f'PATH="{Path(sys.executable).parent}:$PATH"')
    return f"{prefix / 'bin'}:{os.environ['PATH']}"


def models(project):
    return {
        path: path.stat().st_mtime_ns for path in project.folder.glob("results/runs/*/*/model-*")
    }


def test_one_diverging_run_costs_only_itself(tmp_path, workdir, capsys):
    methods = ["proto_net", "metaopt_net"]
    project = Project(tmp_path, methods=methods, overrides={"proto_net": {"learning_rate": 1e30}})
    ending = project.snakemake(succeeds=False).rpartition("is not complete")[2]
    assert re.search(r"The loss became (nan|inf) at step 2\b", ending)
    table = (tmp_path / "results/mine/partial/tables/table1.tex").read_text()
    assert r"ProtoNet & \emph{failed}" in table and re.search(r"MetaOptNet & \S*\d", table)
    assert not (tmp_path / "results/mine/tables.tex").exists()

    assert main(["status", "mine"]) == 0
    status = capsys.readouterr().out
    assert "1 done, 0 running, 1 failed, 0 left" in status
    assert "at step 2" in (tmp_path / re.search(r"\(see (.+)\)", status)[1]).read_text()

    before = models(project)
    project.set(overrides={})
    assert project.planned()["train_run"] == 1
    assert "resuming" not in project.snakemake()
    assert before.items() < models(project).items()
    assert not (tmp_path / "results/mine/partial").exists()

    alone = Project(tmp_path / "alone", methods=["metaopt_net"])
    alone.snakemake()
    assert alone.rows("mine/episodes.csv") == project.rows("mine/episodes.csv")[20:]

    project.set(train_episodes=8, methods=["proto_net"])
    named = re.search(r"\[(\S+)\] resuming from step 6", project.snakemake())[1]
    assert (tmp_path / "results/runs" / named / "model-8.safetensors").exists()


def test_editing_the_project_or_dropping_conda_retrains_nothing(tmp_path):
    checkout = tmp_path / "checkout"
    for name in ("workflow", "envs", "profiles"):
        shutil.copytree(ROOT / name, checkout / name)
    for name in ("Snakefile", "config.yaml"):
        shutil.copy(ROOT / name, checkout)
    project = Project(checkout, sweeps={"rhos": [1]})

    def snakemake(*arguments, **environment):
        command = project.command(*arguments)
        own = [each if each != ROOT / "Snakefile" else "Snakefile" for each in command]
        return run(own, checkout, **environment)

    path = stand_in_for_conda(tmp_path / "conda")
    assert "Activating conda environment" in snakemake("--use-conda", PATH=path)
    assert "Nothing to be done" in snakemake()
    for name in (
        "papers/guan2020/figures.py",
        "training/loop.py",
        "../rules/runs.smk",
        "../../envs/metamargin.yaml",
    ):
        path = checkout / "workflow/metamargin" / name
        path.write_text(path.read_text() + "\n# An edit.\n")
    planned = set(re.findall(r"^(?:local)?rule (\S+):", snakemake("-n"), re.M))
    assert "draw_figure" in planned and planned.isdisjoint({"train_run", "evaluate_model"})

    # Snakemake's own triggers repeat a job whose software environment has changed.
    before = models(project)
    (receipt,) = (each.relative_to(checkout) for each in checkout.glob("results/**/trained-*.json"))
    assert "rule train_run" in snakemake(receipt, "--forcerun", "train_run")
    assert models(project) == before

    assert "other code" not in snakemake("-n")
    method = checkout / "workflow/metamargin/methods/proto_net.py"
    method.write_text(method.read_text().replace("2 * queries", "-2 * queries"))
    accuracy = float(project.rows()[0]["accuracy"])
    assert "1 of the 1 run of 'mine' was trained by other code" in snakemake()
    command = [sys.executable, "-m", "metamargin", "retrain", "mine", "--configfile", "mine.yaml"]
    assert "other code" not in run(command, checkout, PYTHONPATH=str(checkout / "workflow"))
    assert float(project.rows()[0]["accuracy"]) < accuracy - 20
    assert len([*checkout.glob("results/runs/.replaced/*/*/model-*")]) == len(before)

    snakemake("--report", "snakemake.html")
    assert "figure1b" in (checkout / "snakemake.html").read_text()
