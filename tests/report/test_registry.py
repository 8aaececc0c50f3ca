import sys
from pathlib import Path

import pytest

from metamargin.outputs import registry
from metamargin.outputs.export import export
from metamargin.outputs.partial import write_partial
from metamargin.outputs.tables.claims import claim_rows
from metamargin.report.declaration import table_file
from metamargin.report.tables.table import Table
from metamargin.runtime.project import ROOT
from tests.report.invented import FULL_CUB, fragment, invent, plan

pytestmark = pytest.mark.usefixtures("workdir")

METHOD = str(ROOT / "examples/nearest_neighbour.py")
LOSS = str(ROOT / "examples/squared_hinge.py")


def finished(data=FULL_CUB, **settings):
    study = plan(rhos=[1], bounds={"methods": []}, **settings)
    for evaluation in study.evaluations:
        invent(evaluation, data=data)
    return study


def trial_tables(study):
    return [Table("trial", f"{len(study.cells)} cells", ["Name"], [], [[["value"]]])]


def test_one_declaration_is_planned_written_exported_and_cleared(monkeypatch):
    seeds = table_file("trial", trial_tables, "Trial")
    monkeypatch.setattr(registry, "REPORTS", [seeds, *registry.REPORTS])
    study, table = finished(), "results/mine/tables/trial.tex"
    assert table in registry.outputs(study)
    assert registry.inputs(study, "tables/trial.tex") == [each.path for each in study.evaluations]
    assert all(table in registry.inputs(study, name) for name in ("tables.tex", "report.html"))
    write_partial(study)
    export(study, Path("out"))
    for folder in ("results/mine/partial", "out"):
        assert "{2 cells}" in Path(folder, "tables.tex").read_text()
    registry.remove_reports(Path("out"))
    assert not Path("out/tables/trial.tex").exists()


def test_a_report_waits_for_measurements_and_images_only_if_it_reads_them():
    study = plan(rhos=[1])
    measured = {each.path for each in study.measurements}
    assert measured and measured <= {*registry.inputs(study, "bounds.csv")}
    assert measured.isdisjoint(registry.inputs(study, "summary.csv"))
    assert study.evaluations[0].test.path in registry.image_inputs(study, "report.html")
    assert registry.image_inputs(study, "summary.csv") == []


def test_the_accuracies_of_a_failed_study_need_no_scipy(monkeypatch):
    study = finished()
    assert "left out" not in write_partial(study)
    for name in ("scipy", "scipy.optimize", "scipy.special"):
        monkeypatch.setitem(sys.modules, name, None)
    assert "statistical tests are left out" in write_partial(study)
    text = Path("results/mine/partial/tables.tex").read_text()
    assert r"ProtoNet & $65.00" in text and "Bold" not in text and "Holm" not in text
    assert Path("results/mine/partial/summary.csv").exists()


@pytest.mark.parametrize(
    ("plugins", "layout", "quoted"),
    [
        ({}, "cub", 2),
        ({"methods": {"proto_net": METHOD}}, "cub", 0),
        ({"losses": {"multi_margin": LOSS}}, "cub", 1),
        ({}, "folders", 0),
    ],
)
def test_a_namesake_is_not_taken_for_the_papers(plugins, layout, quoted):
    study = finished(FULL_CUB | {"layout": layout}, config={"plugins": plugins})
    assert fragment(study, "published").split("Other people")[0].count(r"\pm") == 2 + quoted
    assert ("75.74" in fragment(study, "published")) == bool(quoted)
    assert claim_rows(study)[0]["conditions"] == (quoted == 2)


def test_a_plug_in_called_saml_gets_none_of_its_reports():
    study = finished(methods=["saml"], config={"plugins": {"methods": {"saml": METHOD}}})
    assert not any("saml" in name or "alignments" in name for name in registry.files(study))
    assert {row["paper"] for row in claim_rows(study)} == {"guan"}
