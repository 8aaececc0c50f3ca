"""`snakemake --cores all --use-conda`, where only Snakemake and conda are installed.

Most of the time goes into installing torch. To keep the conda environment for the next time, set
Snakemake's own variable SNAKEMAKE_CONDA_PREFIX to a folder.
"""

import os
import shutil
import sys
import venv
from pathlib import Path

import pytest

from tests.workflow.project import Project, commit_working_tree, run

pytestmark = pytest.mark.slow

#: Python compiles the few modules that are used, in place of pip compiling all.
FRUGAL = {"PIP_COMPILE": "0", "PYTHONDONTWRITEBYTECODE": ""}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    """A folder for the environments. pytest would keep their gigabytes."""
    folder = tmp_path_factory.mktemp("environments")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def conda(scratch):
    if found := shutil.which("conda"):
        return Path(found)
    if not shutil.which("micromamba"):
        pytest.skip("neither conda nor micromamba, which can install conda, is on PATH")
    create = ["micromamba", "create", "--yes", "--no-pyc", "--prefix", scratch / "conda"]
    run([*create, "--channel", "conda-forge", "conda"], scratch)
    return scratch / "conda/condabin/conda"


@pytest.fixture(scope="module")
def snakemake(conda, scratch):
    """Runs a newly installed Snakemake in a folder. All its calls share one conda environment."""
    venv.create(scratch / "snakemake")
    programs = scratch / "snakemake/bin"
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    run([*pip, "install", "snakemake"], scratch, PYTHONPATH="", **FRUGAL)
    environment = FRUGAL | {
        "PATH": os.pathsep.join([str(programs), str(conda.parent), os.defpath]),
        "PYTHONPATH": "",
        "SNAKEMAKE_CONDA_PREFIX": os.getenv("SNAKEMAKE_CONDA_PREFIX", str(scratch / "jobs")),
    }
    assert "numpy" in run(["python", "-c", "import numpy"], scratch, False, **environment)
    command = ["snakemake", "--cores", "all", "--use-conda"]
    return lambda folder, *arguments: run([*command, *arguments], folder, **environment)


def assert_learnt(project):
    accuracy = float(project.rows()[0]["accuracy"])
    assert accuracy > 60
    assert f"{accuracy:.2f}" in (project.folder / "results/mine/tables/table1.tex").read_text()


def test_from_a_clone(snakemake, tmp_path):
    project = Project(commit_working_tree(tmp_path))
    output = snakemake(tmp_path, "--configfile", "mine.yaml")
    assert_learnt(project)
    assert "The report:" in output


def test_as_a_module(snakemake, tmp_path):
    project = Project(tmp_path / "theirs")
    project.use_as_module(commit_working_tree(tmp_path / "ours"))
    snakemake(project.folder, "results/mine/tables/table1.tex", "results/mine/summary.csv")
    assert_learnt(project)
