"""Studies with invented results, so that the reports can be tested without training."""

import csv
import shutil
import subprocess
from pathlib import Path

import pytest

from metamargin import __version__
from metamargin.outputs import registry
from metamargin.planning.planner import Planner
from metamargin.storage.files import write_record

FULL_CUB = {"layout": "cub", "classes": 200, "images": 11_788, "source_side": 357}
FULL_CUB["store_side"] = 160


def plan(name="mine", config=None, **settings):
    settings = {"datasets": ["cub"], "methods": ["proto_net"], "shots": [5], **settings}
    return Planner({"studies": {name: settings}, **(config or {})}).study(name)


def write(study, name, folder):
    report, _ = registry.planned(study)[name]
    report.write(study, Path(folder, name))
    return Path(folder, name)


def fragment(study, name):
    return write(study, f"tables/{name}.tex", "fragments").read_text("utf-8")


def rows(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def compile_latex(path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", path.name]
    done = subprocess.run(
        command, cwd=path.parent, capture_output=True, text=True, errors="replace"
    )
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout


def invent_measurement(measurement):
    """Ramp losses are 0.1 on the support, and 0.3 and 0.5 on training and test queries."""

    def role(ramp):
        losses = {name: [ramp - 0.05, ramp + 0.05] for name in ("error", "ramp", "multi_margin")}
        return losses | {"margins": [each / 10 - 3 for each in range(101)], "score_range": [-80, 0]}

    model = {"b": 80}
    if measurement.estimates_complexity:
        model["complexity"] = {"task": [9, 1], "joint": [4, 0.5], "joint_tasks": 3}
    for part, ramp in (("train", 0.3), ("test", 0.5)):
        model[part] = {"support": role(0.1), "query": role(ramp)}
    if measurement.training.run.method == "saml" and not measurement.training.run.backbone:
        model["chain"] = {"spectral_norms": [20] * 8, "unit_norms": [20_000] * 8, "width": 10**4}
        model["chain"] |= {"image_norm": 100, "images": 6400}
    record = {"data": [FULL_CUB], "models": dict.fromkeys(measurement.budgets, model)}
    write_record(Path(measurement.path), "measurement", record)


def invent(evaluation, accuracies=(60, 70), validation=50, data=FULL_CUB):
    training = {"chosen_step": 1, "seconds": 1.0, "precision": "float32"}
    training["run"] = vars(evaluation.training.run)
    training["provenance"] = [
        {"device": "cpu", "code": "0", "versions": {"metamargin": __version__}}
    ]
    record = {"training": training, "data": [data], "validation_accuracy": validation}
    record["episodes"] = evaluation.test.path
    write_record(Path(evaluation.path), "evaluation", record | {"accuracies": list(accuracies)})
