import csv
from pathlib import Path

import pytest
import yaml

from metamargin.jobs import dispatch
from metamargin.outputs import registry
from metamargin.planning.planner import Planner
from tests.small import write_class_folders

STUDY = {
    "datasets": ["2024"],
    "methods": ["proto_net", "baseline_pp", "maml"],
    "losses": ["multi_margin"],
    "rhos": [0.01],
    "options": {"baseline_pp": {"head_loss": "cross_entropy"}},
    "shots": [2],
    "way": 3,
    "query": 2,
    "image_size": 16,
    "store_size": 20,
    "train_episodes": 2,
    "pretrain_epochs": 1,
    "validate_every": 2,
    "validation_episodes": 2,
    "test_episodes": 8,
    "device": "cpu",
    "bounds": {"methods": []},
}


def finish(folder, config):
    """Do the jobs of the study `mine` in this process, and write its CSV files."""
    (folder / "mine.yaml").write_text(yaml.safe_dump(config))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("signal.signal", lambda *_: None)
        plan = Planner({}, [folder / "mine.yaml"]).plan("mine")
        for path in sorted(plan.jobs, key=lambda each: each.startswith("results")):
            dispatch.make(Path(path), plan, dispatch.Resources("cpu", 1, 0))
        for name, (report, _) in registry.planned(plan.study).items():
            if name.endswith(".csv"):
                report.write(plan.study, Path(plan.study.folder, name))
    return plan.study


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """A folder in which the workflow's own jobs have finished the study `mine`."""
    folder = tmp_path_factory.mktemp("project")
    write_class_folders(folder / "images")
    finish(folder, {"datasets": {"2024": {"source": "images"}}, "studies": {"mine": STUDY}})
    return folder


@pytest.fixture
def summary(project, monkeypatch):
    """The study's rows by method, with the project as the current folder."""
    monkeypatch.chdir(project)
    with Path("results/mine/summary.csv").open() as file:
        return {row["method"]: row for row in csv.DictReader(file)}
