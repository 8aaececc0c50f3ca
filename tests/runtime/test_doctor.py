"""`metamargin doctor`, and the checks before a study, on machines that are mocked."""

import errno
import json
import os
import shutil
import socket
from types import SimpleNamespace

import pytest
import torch

from metamargin.cli import main
from metamargin.doctor import computing, quick, tools
from metamargin.errors import UserError
from metamargin.planning.planner import Planner
from metamargin.runtime import cuda, devices, machine
from tests.small import CPU
from tests.workflow.project import Project

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a shell script first on the PATH."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    install("sinfo", "echo 'main* gpu:2'")
    return install


@pytest.fixture
def gpu(program, monkeypatch):
    """Fits a card, under PyPI's build of torch for CUDA 13."""

    def fit(driver, capability):
        def start():
            if driver < 580:
                raise RuntimeError("The NVIDIA driver on your system is too old (found 12040).")

        program("nvidia-smi", f"echo {driver}.54.14" if driver else "exit 9")
        card = SimpleNamespace(name="Card", major=capability[0], minor=capability[1])
        monkeypatch.setattr(machine, "has_gpu", lambda: True)
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "init", start)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: card)
        monkeypatch.setattr(
            torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90a", "compute_120"]
        )

    return fit


def problems(capsys, *arguments):
    status = main(["doctor", *(arguments or ["demo", "--offline"])])
    found = [line for line in capsys.readouterr().out.splitlines() if line.startswith("problem")]
    assert status == bool(found)
    return found


def test_a_sound_machine_passes(program, capsys):
    assert problems(capsys) == []


@pytest.mark.parametrize(
    ("driver", "capability", "cause", "cure"),
    [
        (550, (9, 0), "needs driver 580 or later, and this one is 550.54.14", "whl/cu126"),
        (470, (8, 0), "this one is 470", "Update the driver."),
        (0, (8, 0), "driver does not answer", "`nvidia-smi` works."),
        (580, (7, 0), "no kernels for the Card (compute capability 7.0)", "whl/cu126"),
        (580, (10, 0), "no kernels", "--force-reinstall torch torchvision"),
        (580, (3, 7), "no kernels", "use another card."),
    ],
)
def test_an_unusable_gpu_is_named_with_its_cure(driver, capability, cause, cure, gpu, capsys):
    gpu(driver, capability)
    (line,) = problems(capsys)
    assert cause in line and line.endswith(cure)
    with pytest.raises(UserError, match="runs beside a GPU") as refusal:
        devices.start("auto", 1)
    assert cause in str(refusal.value) and devices.start("cpu", 1) == CPU


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (9, 0), (12, 1), (13, 0)])
def test_a_card_that_the_build_serves_is_no_problem(capability, gpu):
    gpu(580, capability)
    assert cuda.problem() is None


def test_an_unreachable_mirror_is_a_problem_unless_offline(program, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("no_proxy", "*")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        mirror = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        study = {"datasets": ["cub"], "methods": ["proto_net"]}
        config = {"datasets": {"cub": {"download": {"mirrors": [mirror]}}}, "studies": {"a": study}}
        (tmp_path / "a.yaml").write_text(json.dumps(config))
        (line,) = problems(capsys, "--configfile", "a.yaml")
        assert mirror in line and "`datasets.cub.source`" in line
        assert problems(capsys, "--offline", "--configfile", "a.yaml") == []


def test_a_full_disk_stops_a_study_and_a_tight_one_warns(program, monkeypatch, capsys):
    planner = Planner({})
    planner.study("paper")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5e9))
    (line,) = problems(capsys, "paper", "--offline")
    assert "5.0 GB is free" in line and "--directory" in line
    with pytest.raises(UserError, match="No job was started"):
        quick.before_start(planner, [])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=9e9))
    assert [each.level for each in quick.before_start(planner, [])] == ["warning"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.slow
def test_the_workflow_starts_no_job_beside_a_gpu_that_it_cannot_use(tmp_path):
    output = Project(tmp_path, device="auto").snakemake(succeeds=False, CUDA_VISIBLE_DEVICES="0")
    assert "The GPU cannot be used" in output and "Traceback" not in output
    assert not (tmp_path / "resources/stores").exists()


def test_a_method_that_computes_otherwise_on_the_device_is_a_problem(monkeypatch):
    assert computing.agreement("baseline_pp", CPU).level == "ok"
    steps, scales = computing._steps, iter([1, 1.05])

    def skewed(*arguments):
        gradients, losses = steps(*arguments)
        return gradients * next(scales), losses

    monkeypatch.setattr(computing, "_steps", skewed)
    assert computing.agreement("proto_net", CPU).level == "problem"


@pytest.mark.parametrize(
    ("name", "script", "expected"),
    [
        ("conda", "echo conda 23.11.0", "conda update"),
        ("conda", 'echo conda 25.1.0; echo "  - defaults"', "--remove channels defaults"),
        ("sinfo", "exit 1", "login node"),
        ("sinfo", "echo 'gpu-less* (null)'", "No partition has GPUs"),
        ("sinfo", "echo 'main* (null)'; echo 'fast gpu:a100:4'", "one of: fast."),
    ],
)
def test_conda_and_slurm(name, script, expected, program):
    program(name, script)
    (finding,) = tools.conda() if name == "conda" else tools.slurm()
    assert finding.level == "warning" and expected in finding.text


def test_without_a_writable_home_the_cache_is_private_and_doctor_says_so(tmp_path, monkeypatch):
    assert tools.cache().level == "ok"
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file/cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    folder = machine.cache_folder()
    assert folder == machine.cache_folder() and machine.write_error(folder) is None
    assert tools.cache().level == "warning" and "XDG_CACHE_HOME" in tools.cache().text
    folder.chmod(0o777)
    assert machine.cache_folder() != folder


def test_no_compiler_and_no_locks_are_warnings(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(tools.fcntl, "flock", refuse)
    monkeypatch.setenv("METAMARGIN_KERNELS", "pytorch")
    assert (tools.locks().level, computing.c_compiler().level) == ("warning", "warning")
