"""A job that is forked from the server behaves as its own process would."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from metamargin.cli import job_server
from metamargin.planning.planner import Planner
from metamargin.runtime import forking, machine, project
from tests.planning.unfinished import planned

#: Its jobs are lines of Python.
SERVER = """import atexit, os, signal, sys, time
from metamargin.runtime import forking
forking.serve(lambda words: words != ["decline"], lambda words: exec(words[0], globals()) or 3)
"""
JOB = "import sys; from metamargin.runtime import forking; print(forking.hand_over(sys.argv[1:]))"
STARTER = f"""import os, sys
from metamargin.runtime import forking
forking.start([sys.executable, "-c", {SERVER!r}])
print(os.environ[forking.ADDRESS], flush=True)
sys.stdin.read()
"""
WAIT = "print(os.getpid(), flush=True); time.sleep(30)"


def python(*arguments, **variables):
    environment = os.environ | {"PYTHONPATH": str(project.PACKAGE.parent)} | variables
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(
        [sys.executable, "-c", *arguments], env=environment, text=True, **streams
    )


@pytest.fixture
def starter():
    """Stands for Snakemake. What the forks print comes out of it."""
    with python(STARTER) as process:
        variables = {forking.ADDRESS: process.stdout.readline().strip(), "OWN": "its own"}
        process.job = lambda code: python(JOB, code, **variables)
        yield process


def status_of(job):
    return job.communicate(timeout=30)[0].strip()


def test_a_fork_has_the_jobs_variables_and_exit_handlers_and_gives_its_status(starter):
    assert status_of(starter.job("atexit.register(print, os.environ['OWN'])")) == "3"
    assert starter.stdout.readline() == "its own\n"
    assert status_of(starter.job("1 / 0")) == "1"
    assert status_of(starter.job("os.kill(os.getpid(), 9)")) == "137"
    assert status_of(starter.job("decline")) == "None"


def test_a_job_that_is_told_to_stop_waits_until_its_fork_has_saved(starter):
    saving = "lambda *_: (time.sleep(0.1), print('saved'), sys.exit())"
    job = starter.job(f"signal.signal(signal.SIGTERM, {saving}); {WAIT}")
    starter.stdout.readline()
    job.send_signal(signal.SIGTERM)
    assert status_of(job) == "1"
    assert starter.stdout.readline() == "saved\n"


def test_a_fork_dies_with_its_job_and_the_server_with_snakemake(starter):
    with starter.job(WAIT) as job:
        starter.stdout.readline()
        job.kill()
    starter.kill()
    starter.communicate(timeout=10)  # which waits for all that hold its output
    assert status_of(starter.job("pass")) == "None"


def test_the_server_declines_a_gpus_jobs_and_all_after_an_edit(workdir, monkeypatch):
    training = planned().evaluations[0].training
    plan = Planner({}, [Path("mine.yaml")]).plan("mine").file
    arguments = ["job", training.path, "--plan", str(plan), "--log", "log", "--device"]
    monkeypatch.setattr(job_server, "FOR_RUNS", ())
    monkeypatch.setattr(job_server.gc, "freeze", lambda: None)
    monkeypatch.setattr(machine, "has_gpu", lambda: True)
    assert job_server.prepare([*arguments, "cpu"])
    assert not job_server.prepare([*arguments, "auto"])
    monkeypatch.setattr(project, "fingerprint", lambda: "edited")
    assert not job_server.prepare([*arguments, "cpu"])
