"""The workflow away from its checkout: from a wheel, from a git URL, and as a module."""

import site
import sys
import venv

import pytest

from metamargin.runtime.project import ROOT
from tests.workflow.project import Project, commit_working_tree, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return commit_working_tree(tmp_path_factory.mktemp("repository"))


@pytest.fixture
def environment(tmp_path):
    """A new environment without metamargin. It borrows the libraries, which are gigabytes."""
    venv.create(tmp_path / "env")
    (packages,) = tmp_path.glob("env/lib/python*/site-packages")
    (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    return tmp_path / "env" / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_builds_a_study(source, repository, environment, tmp_path):
    pip, requirement = [sys.executable, "-m", "pip"], f"git+file://{repository}@v1"
    if source == "wheel":
        run([*pip, "wheel", "--no-deps", repository], tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    install = ["install", "--no-deps", "--ignore-installed", requirement]
    run([*pip, "--python", environment / "python", *install], tmp_path)

    (tmp_path / "work").mkdir()
    project, command = Project(tmp_path / "work"), environment / "metamargin"
    run([command, "init"], project.folder)
    assert "train_run" in run([command, "run", "-n"], project.folder)
    assert "exists already" in run([command, "init"], project.folder, succeeds=False)
    (project.folder / "mine.yaml").replace(project.folder / "config.yaml")
    output = run([command, "run", "--printshellcmds"], project.folder)
    assert str(ROOT / "workflow") not in output
    assert float(project.rows()[0]["accuracy"]) > 60
    assert "1 done" in run([command, "status"], project.folder)


def test_as_a_module_from_git(repository, environment, tmp_path):
    project = Project(tmp_path)
    project.use_as_module(repository)
    command = [environment / "python", "-m", "snakemake", "--cores", "2", "few_shot_mine"]
    run(command, tmp_path)
    assert float(project.rows()[0]["accuracy"]) > 60
    assert "Nothing to be done" in run(command, tmp_path)
