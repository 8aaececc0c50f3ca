"""The workflow on machines that are short of something: memory, a home, or disk."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from metamargin.runtime import machine
from metamargin.runtime.failures import FULL_DISK, KILLED
from metamargin.runtime.project import ROOT
from tests.workflow.project import Project, run

pytestmark = pytest.mark.slow
METAMARGIN = [sys.executable, "-m", "metamargin"]
MINE = ["mine", "--configfile", "mine.yaml"]
#: A loss that does something once training has begun.
LOSS = """import os, pathlib, torch
def loss(scores, labels):
    if any(pathlib.Path().glob("results/runs/*/*/curve.csv")):
        {}
    return torch.nn.functional.cross_entropy(scores, labels)
"""


def with_loss(folder, statement):
    project = Project(folder, losses=["own"])
    (folder / "own.py").write_text(LOSS.format(statement))
    project.config["plugins"] = {"losses": {"own": "own.py"}}
    project.set()


def test_a_limit_on_jobs_does_not_lift_the_limit_on_memory(tmp_path):
    output = Project(tmp_path).snakemake("--jobs", 3, "--until", "prepare_images")
    assert re.search(rf"Provided resources: mem_mb=\D*{int(0.9 * machine.memory_mb())}", output)


def test_a_clusters_dry_run_is_not_held_to_this_machines_memory(tmp_path):
    project = Project(tmp_path, image_size=500, way=100, query=100)
    output = project.snakemake("-n", "--until", "train_run", "--profile", ROOT / "profiles/slurm")
    assert max(map(int, re.findall(r"\bmem_mb=(\d+)", output))) > machine.memory_mb()


def test_a_study_runs_where_the_home_cannot_be_written(tmp_path, monkeypatch):
    project = Project(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "mine.yaml/home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    output = project.snakemake()
    assert float(project.rows()[0]["accuracy"]) > 60
    assert "Using PyTorch in place" not in output and "Matplotlib" not in output


def test_a_job_that_is_killed_counts_as_failed(tmp_path):
    with_loss(tmp_path, "os.kill(os.getpid(), 9)")
    output = run([*METAMARGIN, "run", *MINE], tmp_path, succeeds=False)
    assert KILLED in output and "[1/1] failed" in output
    assert "1 failed" in run([*METAMARGIN, "status", *MINE], tmp_path)


@pytest.mark.parametrize(
    "filling", ["cat /dev/zero >filler", "i=0; while touch filler$i; do i=$((i + 1)); done"]
)
def test_a_disk_that_fills_in_training_is_named(tmp_path, filling):
    mount = "mount -t tmpfs -o size=20m,nr_inodes=500 tmpfs disk"
    (tmp_path / "disk").mkdir()
    private = ["unshare", "--mount", "--map-root-user", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.call([*private, mount], cwd=tmp_path):
        pytest.skip("needs to mount a small disk of its own")
    with_loss(tmp_path, f"os.system({filling!r})")
    # The check before a study would refuse so small a disk.
    Path(tmp_path, "sitecustomize.py").write_text(
        "import shutil, types\nshutil.disk_usage = lambda _: types.SimpleNamespace(free=1e12)\n"
    )
    command = " ".join([*METAMARGIN, "{}", *MINE, "--directory", "disk"])
    script = f"{mount} && ! {command.format('run')} && echo STATUS && {command.format('status')}"
    output = run([*private, f"PYTHONPATH=$PWD:$PYTHONPATH; export PYTHONPATH; {script}"], tmp_path)
    during, _, after = output.partition("STATUS")
    assert FULL_DISK in during and "[1/1] failed" in during and "Traceback" not in during
    assert FULL_DISK in after
