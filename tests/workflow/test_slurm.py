"""The SLURM profile on a real one-node SLURM, whose two GPUs are stand-ins."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from metamargin.runtime.project import ROOT
from tests.workflow.project import Project

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        os.geteuid() != 0 or not shutil.which("sbatch"), reason="needs root and SLURM"
    ),
]

SANDBOX = Path(__file__).with_name("slurm-sandbox.sh")
SHIPPED = ROOT / "profiles/slurm/config.yaml"
FLAGS = (
    "--slurm-no-account",
    *("--slurm-init-seconds-before-status-checks", 2, "--seconds-between-status-checks", 2),
)


@contextmanager
def sandbox(**variables):
    """Gives a function that starts a command inside a cluster's private network."""
    with tempfile.TemporaryDirectory(prefix="slurm") as folder:
        environment = os.environ | {"SLURM_DIR": folder, "SLURM_NS": Path(folder).name}
        environment |= variables

        def start(*command, **settings):
            streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | settings
            words = [SANDBOX, "run", *map(str, command)]
            return subprocess.Popen(words, env=environment, text=True, **streams)

        try:
            subprocess.run([SANDBOX, "up"], env=environment, check=True)
            yield start
        finally:
            subprocess.run([SANDBOX, "down"], env=environment, check=False)


@pytest.fixture(scope="module")
def slurm():
    with sandbox() as start:
        yield start


def site_profile(project, *lines):
    """The shipped profile with its block for a site's GPU request uncommented, and these lines."""
    before, block, after = re.split(r"(# set-resources:\n(?:#.*\n)+)", SHIPPED.read_text())
    block = re.sub(r"(?m)^# ", "", re.sub(r"(?m)^#     .*\n", "", block))
    block = block.replace("&gpu_request", "\n    ".join(["&gpu_request", *lines]))
    (project.folder / "site").mkdir()
    (project.folder / "site/config.yaml").write_text(before + block + after)
    return project.folder / "site"


def submit(slurm, project, *arguments, profile=SHIPPED.parent):
    with (project.folder / "output").open("w") as output:
        return slurm(
            *project.command("--profile", profile, *FLAGS, *arguments),
            cwd=project.folder,
            stdout=output,
        )


def pause_in_training(project, loss, workflow):
    """Freeze a run once it has begun, so that SLURM's signal cannot come too late. SLURM thaws
    a job before it stops it. Returns the job's id."""
    while workflow.poll() is None:
        if any(project.folder.glob(f"results/runs/*/*{loss}*/curve.csv")):
            for process in psutil.process_iter(["cmdline", "cwd"]):
                words = process.info["cmdline"] or []
                ours = process.info["cwd"] == str(project.folder)
                if (
                    ours
                    and words[3:5] == ["metamargin", "job"]
                    and re.search(f"{loss}.*/trained-", words[5])
                ):
                    process.suspend()
                    return process.environ()["SLURM_JOB_ID"]
        time.sleep(0.05)
    pytest.fail((project.folder / "output").read_text())


def test_a_study_survives_preemption_and_a_time_limit(slurm, tmp_path_factory):
    settings = {"train_episodes": 300, "validate_every": 10}
    settings["losses"] = ["cross_entropy", "multi_margin"]
    local, cluster = (Project(tmp_path_factory.mktemp(name), **settings) for name in "ab")
    # One job at a time, so that each meets the fate meant for it.
    workflow = submit(slurm, cluster, "--resources", "gpu=1", "--jobs", 1)
    try:
        first, second = order_of_runs(cluster, workflow)
        pause_in_training(cluster, first, workflow)
        assert slurm("srun", "--partition=high", "--cpus-per-task=8", "true").wait(120) == 0
        job = pause_in_training(cluster, second, workflow)
        assert slurm("scontrol", "update", f"JobId={job}", "EndTime=now+1").wait(60) == 0
        local.snakemake()
        assert workflow.wait(900) == 0, (cluster.folder / "output").read_text()
    finally:
        workflow.kill()
    assert "TIMEOUT" in (cluster.folder / "output").read_text()
    for row in cluster.rows():
        log = (cluster.folder / row["model"]).with_name("trained-300.log").read_text()
        assert "resuming from step" in log, log
    assert cluster.rows("mine/episodes.csv") == local.rows("mine/episodes.csv")


def test_a_job_that_is_preempted_without_requeueing_is_retried(slurm, tmp_path):
    project = Project(tmp_path, train_episodes=300, validate_every=10)
    profile = site_profile(project, "slurm_partition: spot")
    workflow = submit(slurm, project, "--until", "train_run", profile=profile)
    try:
        job = pause_in_training(project, "multi_margin", workflow)
        assert slurm("srun", "--partition=high", "--cpus-per-task=8", "true").wait(120) == 0
        assert "JobState=PREEMPTED" in slurm("scontrol", "show", "job", job).communicate()[0]
        assert workflow.wait(300) == 0, (tmp_path / "output").read_text()
    finally:
        workflow.kill()
    (log,) = tmp_path.glob("results/runs/*/*/trained-300.log")
    assert "resuming from step" in log.read_text()


def test_a_job_that_ends_and_is_purged_while_squeue_fails_is_not_waited_for(tmp_path):
    project, squeue = Project(tmp_path), tmp_path / "bin/squeue"
    squeue.parent.mkdir()
    squeue.write_text(
        f'#!/bin/sh\nqueue=$({shutil.which("squeue")} "$@")\n'
        'case "$*" in *"%i|%T"*) [ -z "$queue" ] ;; *) echo "$queue" ;; esac\n'
    )
    squeue.chmod(0o755)
    with sandbox(SLURM_MIN_JOB_AGE="2", PATH=f"{squeue.parent}:{os.environ['PATH']}") as slurm:
        workflow = submit(slurm, project, "--until", "split_classes")
        try:
            assert workflow.wait(240) == 0, (tmp_path / "output").read_text()
        finally:
            workflow.kill()
    assert "Falling back to 'sacct'" in (tmp_path / "output").read_text()
    assert any(tmp_path.glob("resources/datasets/*/split.json"))


def order_of_runs(project, workflow):
    while workflow.poll() is None:
        for curve in project.folder.glob("results/runs/*/*/curve.csv"):
            losses = ["cross_entropy", "multi_margin"]
            return losses if losses[0] in curve.parent.name else losses[::-1]
        time.sleep(0.05)
    pytest.fail((project.folder / "output").read_text())


def test_a_sites_gres_is_the_only_request_and_a_gpu_that_does_not_work_fails_the_job(
    slurm, tmp_path
):
    project = Project(tmp_path, device="auto")
    profile = site_profile(project, 'gres: "gpu:1"', "gpu: 0")
    assert submit(slurm, project, "--retries", 0, profile=profile).wait(600) == 1
    request = slurm("scontrol", "show", "job").communicate()[0].strip().split("\n\n")[-1]
    assert "TresPerNode=gres:gpu:1" in request and "TresPerJob" not in request
    output = (tmp_path / "output").read_text()
    assert "This job was given a GPU (SLURM_" in output and "set `device: cpu`" in output
    assert not list(tmp_path.glob("results/runs/*/*/checkpoint-*"))
