"""`metamargin run`, on the worked example."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from metamargin.runtime.project import ROOT
from tests.report.invented import compile_latex, rows
from tests.workflow.project import Project, run

pytestmark = pytest.mark.slow
RUN = [sys.executable, "-m", "metamargin", "run"]


def test_the_worked_example_gives_a_papers_table_and_figure(tmp_path):
    example = ROOT / "examples" / "am_softmax.yaml"
    assert len(example.read_text().splitlines()) < 25
    assert len(example.with_suffix(".py").read_text().splitlines()) < 30
    small = {
        "datasets": ["glyphs"],
        "image_size": 16,
        "augment": False,
        "query": 3,
        "seeds": [0, 1],
    }
    small |= {"train_episodes": 4, "validation_episodes": 5, "test_episodes": 10, "device": "cpu"}
    small["search"] = {"learning_rate": [1e-3], "options.am_softmax.margin": [0, 0.4]}
    (tmp_path / "small.yaml").write_text(yaml.safe_dump({"studies": {"am_softmax": small}}))
    command = [*RUN, "--configfile", example, "small.yaml", "am_softmax"]
    output, folder = run(command, tmp_path), tmp_path / "results/am_softmax"

    assert re.findall(r"^\[(\d)/6\] done: ProtoNet", output, re.M) == [*"123456"]
    assert len(output.splitlines()) < 25 and str(folder / "report.html") in output
    assert re.search(r"^Method +Shots +Cross-entropy +AM-softmax\nProtoNet +5 +\d", output, re.M)
    margins = {row["options.am_softmax.margin"] for row in rows(folder / "candidates.csv")}
    assert margins == {"", "0", "0.4"}
    (comparison,) = rows(folder / "comparisons.csv")
    assert (comparison["challenger"], comparison["seeds"]) == ("am_softmax", "2")
    compile_latex(folder / "tables.tex")

    (figure := folder / "bare/search-am_softmax_margin.pdf").unlink()
    assert "AM-softmax" in run(command, tmp_path) and figure.exists()


def test_a_terminal_gets_a_live_view_and_tensorboard_the_curve(tmp_path):
    project = Project(tmp_path, train_episodes=300, validate_every=100)
    project.config["studies"] = {"try [b] <1>": project.config["studies"]["mine"]}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(project.config))
    near, far = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
    process = subprocess.Popen(RUN, cwd=tmp_path, stdout=far, stderr=far, env=environment)
    os.close(far)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(near, 4096):
            shown += chunk
    assert process.wait() == 0, shown.decode()
    assert re.search(r"0 of 1 runs done, 1 running.*\d+% Training ProtoNet", shown.decode(), re.S)
    assert b"Finished jobid" not in shown and b"try [b] <1>/report.html" in shown

    (curve,) = tmp_path.glob("results/runs/*/*/curve.csv")
    events = EventAccumulator(str(curve.with_name("tensorboard"))).Reload().Tensors("loss")
    losses = [make_ndarray(event.tensor_proto).item() for event in events]
    assert losses == pytest.approx([float(x["loss"]) for x in rows(curve)])


def test_one_cause_of_several_failures_is_given_once(tmp_path):
    project = Project(tmp_path, losses=["broken"], seeds=[0, 1])
    Path(tmp_path, "broken.py").write_text("def loss(scores, labels):\n    return 1 / 0\n")
    project.config["plugins"] = {"losses": {"broken": "broken.py"}}
    project.set()
    output = run([*RUN, "--configfile", "mine.yaml"], tmp_path, succeeds=False)
    assert output.count("ZeroDivisionError") == 1 and output.count("] failed: ") == 2
    assert "Traceback" not in output and len(output.splitlines()) < 15
