"""Snakemake's real SLURM executor, with stand-ins for SLURM's commands."""

import asyncio
import os
import subprocess
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from snakemake_executor_plugin_slurm import Executor

from metamargin.runtime import slurm

COMMANDS = {
    "sbatch": 'for last; do :; done; echo "$last"',
    "squeue": 'case "$*" in *--clusters=far*) cat far ;; *) sh queue ;; esac',
    "scontrol": "echo MinJobAge = $(cat age) sec",
    "sacct": "echo 'Slurm accounting storage is disabled' >&2; exit 1",
}


@pytest.fixture(autouse=True)
def cluster(workdir, monkeypatch):
    for name, script in COMMANDS.items():
        (workdir / name).write_text(f"#!/bin/sh\n{script}\n")
        (workdir / name).chmod(0o755)
    Path("age").write_text("300")
    monkeypatch.setenv("PATH", f"{workdir}:{os.environ['PATH']}")
    slurm.filter_queue(workdir / "it's here")


def submit(*answers):
    """Submit a job for each answer of `sbatch`."""
    for answer in answers:
        command = ["sbatch", "--parsable", "--job-name", "run", answer]
        assert subprocess.check_output(command, text=True) == f"{answer}\n"


def fates(queue, *numbers):
    """What the executor makes of each job, when `squeue` runs the script `queue`."""
    Path("queue").write_text(queue)
    found = dict.fromkeys(numbers, "forgotten")
    executor = MagicMock(run_uuid="run", status_rate_limiter=nullcontext())
    executor.configure_mock(_status_query_calls=0, _status_query_total_seconds=0)
    executor.configure_mock(_status_query_min_seconds=0, _status_query_max_seconds=0)
    executor.next_seconds_between_status_checks = 0
    executor.get_status_command.return_value = "squeue"
    executor.workflow.executor_settings.configure_mock(
        status_attempts=5, init_seconds_before_status_checks=40
    )
    executor.report_job_success = lambda job: found.update({job.external_jobid: "ended"})
    executor.report_job_error = lambda job, **_: found.update({job.external_jobid: "failed"})

    async def check():
        jobs = [MagicMock(external_jobid=number) for number in numbers]
        async for job in Executor.check_active_jobs(executor, jobs):
            found[job.external_jobid] = "tracked"

    asyncio.run(check())
    return [*found.values()]


@pytest.mark.parametrize("min_job_age", ["300", "60"])
def test_preempted_jobs_end_and_so_do_those_that_left_the_queue_unseen(min_job_age):
    Path("age").write_text(min_job_age)
    submit("1", "2", "3")
    queue = "echo '1|RUNNING'; echo '2|PREEMPTED'"
    assert fates(queue, "1", "2", "3") == ["tracked", "failed", "ended"]


def test_jobs_stay_tracked_while_squeue_fails():
    submit("1")
    assert fates("exit 1", "1") == ["tracked"]


def test_a_query_that_hangs_is_given_up_in_time(monkeypatch):
    assert slurm.PATIENCE < 60  # when the executor would give up
    submit("1")
    Path("queue").write_text("exec sleep 30")
    monkeypatch.setattr(slurm, "PATIENCE", 0.05)
    assert slurm.states("./squeue", Path("it's here/run.jobs")) == {}


def test_no_job_is_taken_for_ended_because_the_query_hides_it(monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    Path("far").write_text("CLUSTER: far\n3|RUNNING\n")
    submit("1", "2", "3;far")
    queue = "[ -n \"$SQUEUE_PARTITION\" ] || printf '1|RUNNING\\n2_[1-4]|PENDING\\n'"
    assert fates(queue, "1", "2_1", "3") == ["tracked"] * 3


def test_other_calls_reach_slurm_as_they_are():
    Path("queue").write_text("echo JOBID; exit 3")
    done = subprocess.run(["squeue", "--me"], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("JOBID\n", 3)
