"""A user's plug-ins and awkward names, and every method at 2 ways and 1 shot, in one study."""

import re
import shutil

import pytest

from metamargin.catalogue import TRAINED
from metamargin.runtime.project import ROOT
from tests.workflow.project import Project, run

pytestmark = pytest.mark.slow

NAME = '=Müller\'s "R&D" 50% $x_1$ <b>'


def test_plugins_appear_beside_the_built_in_ones_and_names_stay_text(tmp_path):
    project = Project(tmp_path)
    for folder in (tmp_path / "my photos/test").iterdir():
        folder.rename(folder.with_name(f"{NAME} {folder.name}"))
    project.config["datasets"] = {NAME: {"source": "my photos"}}
    long = (ROOT / "examples/nearest_neighbour.py").read_text() + "# too long to pass\n" * 9000
    (tmp_path / "long.py").write_text(long)
    project.config["plugins"] = {
        "methods": {NAME: "long.py"},
        "losses": {"squared_hinge": str(ROOT / "examples/squared_hinge.py")},
        "backbones": {"strided": str(ROOT / "examples/strided.py")},
    }
    project.set(
        datasets=[NAME],
        methods=[*TRAINED, NAME],
        losses=["squared_hinge"],
        overrides={"proto_net": {"backbones": ["strided", "wrn28"]}},
        options={NAME: {"temperature": "5e0"}},
        bounds={"episodes": 2, "draws": 2},
        score_untrained=True,
        **{"way": 2, "shots": [1], "query": 1, "image_size": 30, "train_episodes": 2},
        test_episodes=4,
    )
    project.snakemake(XDG_CACHE_HOME=str(tmp_path / "cache"))
    rows = [(row["method"], row["variant"]) for row in project.rows()]
    assert len(rows) == len(TRAINED) + 2
    assert {("proto_net", "strided"), ("proto_net", "wrn28"), (f"'{NAME}", "")} < set(rows)

    page = (tmp_path / "results/mine/report.html").read_text()
    assert "ProtoNet (strided)" in page and "&lt;b&gt; class" in page and "<b>" not in page
    assert not re.search(r"(src|href)=\"(?!data:|#)", page)
    assert "the best checkpoint is the last" in page
    assert r"squared\_hinge" in (tmp_path / "results/mine/tables/table1.tex").read_text()
    if shutil.which("pdflatex"):
        run(
            ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "tables.tex"],
            tmp_path / "results/mine",
        )
