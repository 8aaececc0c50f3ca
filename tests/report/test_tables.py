import re
from pathlib import Path

import pytest

from metamargin.cli import main
from metamargin.outputs.export import export
from metamargin.outputs.partial import write_partial
from metamargin.papers.guan2020.paper import published
from metamargin.planning.planner import Planner
from metamargin.report.results import estimate, outcome
from metamargin.report.tables import latex
from metamargin.runtime.project import ROOT
from metamargin.storage.files import failure_note, write_text
from tests.report.invented import (
    FULL_CUB,
    compile_latex,
    fragment,
    invent,
    invent_measurement,
    plan,
    rows,
    write,
)
from tests.small import write_class_folders

pytestmark = pytest.mark.usefixtures("workdir")

AWKWARD = '=Müller\'s "R&D" 50% $x_1$ <a> #{b} \\input ~^ --[c] ą 花'


def test_the_interval_is_the_papers():
    (cell,) = plan(losses=["cross_entropy"]).cells
    invent(cell.candidates[0], [60, 80] * 300)
    figures = estimate([outcome(cell)])
    assert (figures.accuracy, figures.ci95) == pytest.approx((70, 1.96 * 10 / 600**0.5))


def test_seeds_are_averaged_and_never_counted_as_episodes():
    study = plan(losses=["cross_entropy"], seeds=[0, 1])
    for evaluation, accuracies in zip(study.evaluations, ([50, 70] * 2, [70, 90] * 2), strict=True):
        invent(evaluation, accuracies)
    assert r"ProtoNet & $70.00 \pm 9.80$" in fragment(study, "table1")


def test_rho_is_chosen_by_validation_however_the_test_turns_out():
    study = plan(losses=["multi_margin"])
    for evaluation, validation, test in zip(
        study.evaluations, (50, 55, 45), (90, 30, 80), strict=True
    ):
        invent(evaluation, [test, test], validation)
    write_partial(study)
    (row,) = rows("results/mine/partial/summary.csv")
    assert (float(row["rho"]), float(row["accuracy"])) == (1, 30)
    assert [each["accuracy"] for each in rows("results/mine/partial/episodes.csv")] == ["30", "30"]


def test_a_rho_that_diverged_loses_with_a_note():
    study = plan(losses=["multi_margin"])
    for evaluation, validation in zip(study.evaluations, (60, 55, 45), strict=True):
        invent(evaluation, validation=validation)
    path = Path(study.evaluations[0].path)
    path.write_text(path.read_text().replace('"chosen_step"', '"diverged": true, "chosen_step"'))
    write_partial(study)
    (row,) = rows("results/mine/partial/summary.csv")
    assert float(row["rho"]) == 1 and "diverged with ρ = 0.1" in row["note"]
    assert r"diverged with $\rho$ = 0.1, which is left out" in fragment(study, "table1")


def test_gaps_are_shown_as_gaps(capsys):
    write_text(
        Path("mine.yaml"), "studies: {mine: {datasets: [cub], methods: [maml], shots: [5, 10]}}"
    )
    done, undecided, failed, _ = Planner({}, [Path("mine.yaml")]).study("mine").cells
    invent(done.candidates[0], [65, 65])
    invent(undecided.candidates[0])
    write_text(failure_note(Path(failed.candidates[0].training.path)), "why")
    assert main(["tables", "mine", "--configfile", "mine.yaml"]) == 0
    assert "1 of 4 results" in capsys.readouterr().out
    expected = r"MAML$^\dagger$$^\ddagger$ & $65.00 \pm 0.00$ & "
    expected += r"\emph{pending} & \emph{failed} & \emph{pending} \\"
    assert expected in Path("results/mine/partial/tables/table1.tex").read_text()
    assert len(rows("results/mine/partial/summary.csv")) == 1


def test_an_unknown_study_gets_the_nearest(capsys):
    assert main(["tables", "papr"]) == 1
    assert "Did you mean 'paper'?" in capsys.readouterr().err


def test_every_cell_of_the_paper_lands_in_its_place():
    study = Planner({}).study("paper")
    for cell in study.cells:
        theirs = published()[cell.dataset, cell.method, cell.shot, cell.loss]
        for evaluation in cell.candidates:
            invent(evaluation, [theirs.accuracy + 1] * 2)
    for measurement in study.measurements:
        invent_measurement(measurement)
    write_partial(study)
    tables = [fragment(study, f"table{number}") for number in (1, 2, 3, 4)]
    assert [table.count(r"\pm") for table in tables] == [36, 36, 12, 36]
    assert re.findall(r"^(\S+?)\$\^\\dagger\$", tables[0], re.M) == ["Baseline++", "MAML"]
    first_row = re.findall(r"\$([\d.]+) \\pm", tables[0])[:6]
    assert first_row == ["68.00", "68.68", "74.43", "74.48", "78.32", "78.06"]
    assert re.findall(r"mathbf\{([\d.]+)", tables[1])[:3] == [
        f"{published()['cub', 'baseline_pp', shot, 'cross_entropy'].accuracy + 1:.2f}"
        for shot in (5, 10, 20)
    ]
    assert fragment(study, "published").count("$+1.00$") == 108
    compile_latex(Path("results/paper/partial/tables.tex"))


@pytest.mark.parametrize(
    ("settings", "data", "note"),
    [
        ({}, FULL_CUB, None),
        ({"train_episodes": 50}, FULL_CUB, r"train\_episodes is 50, not 40000"),
        ({}, FULL_CUB | {"classes": 50}, "has 50 classes, not the paper's 200"),
        ({}, FULL_CUB | {"source_side": 160}, "at 160 pixels, not at full size"),
    ],
)
def test_a_difference_is_flagged_only_with_the_papers_data_and_recipe(settings, data, note):
    study = plan(**settings)
    invent(study.evaluations[0], data=data)
    table = fragment(study, "published")
    assert ("$^*$" in table) == (note is None)
    assert note is None or note in table
    assert re.search(r"\\emph\{pending\} & \$[\d.]+ \\pm [\d.]+\$ &  \\\\", table)


def test_escaping():
    assert latex.escape("é_50% & a--b 花") == r"\'{e}\_50\% \& a-{}-b {[}U+82B1{]}"


@pytest.mark.slow
def test_awkward_names_stay_text():
    write_class_folders(Path("photos"))
    config = {"datasets": {AWKWARD: {"source": "photos"}}}
    sweeps = {"train_episodes": [1, 2], "rhos": [1]}
    study = plan("my $tudy & co", config, datasets=[AWKWARD], shots=[1, 2, 3, 4], sweeps=sweeps)
    for evaluation in study.evaluations:
        invent(evaluation, [evaluation.budget % 90 + evaluation.test.protocol.shot] * 2)
    for measurement in study.measurements:
        invent_measurement(measurement)
    write_partial(study)
    folder = Path(study.folder)
    assert rows(folder / "partial/summary.csv")[0]["dataset"] == f"'{AWKWARD}"
    with pytest.warns(UserWarning, match="missing from font"):
        for name in ("figure1a", "margins"):
            write(study, f"figures/{name}.pdf", folder)
    points = rows(folder / "figures/figure1a.csv")
    assert [float(point["accuracy"]) for point in points] == [2, 3, 3, 4, 4, 5, 5, 6]
    compile_latex(folder / "partial/tables.tex")


def test_plug_ins_of_any_name_get_every_table_and_figure():
    loss, method = (
        str(ROOT / "examples" / f"{x}.py") for x in ("squared_hinge", "nearest_neighbour")
    )
    plugins = {"losses": {"hinge_": loss, "&_%": loss}, "methods": {"a_b": method}}
    study = plan(
        config={"plugins": plugins},
        datasets=["cub", "mini_imagenet"],
        methods=["a_b"],
        variants={"a_b": {"c": {"datasets": ["cub"]}}},
        losses=["cross_entropy", "hinge_", "&_%"],
        score_untrained=True,
    )
    for evaluation in study.evaluations:
        invent(evaluation)
    for measurement in study.measurements:
        invent_measurement(measurement)
    export(study, Path("out"))
    margins = {
        (row["method"], row["variant"], row["loss"]) for row in rows("out/figures/margins.csv")
    }
    assert margins == {("a_b", "c", each) for each in study.losses}
    text = Path("out/tables.tex").read_text()
    assert "miniImageNet" not in text and "Bold" not in text
    compile_latex(Path("out/tables.tex"))


def test_a_rho_for_each_method_is_no_choice():
    study = plan(methods=["proto_net", "maml"], rhos=[1], overrides={"maml": {"rhos": [10]}})
    for evaluation in study.evaluations:
        invent(evaluation)
    assert r"$\rho$ = 1, 10, by method." in fragment(study, "table1")


@pytest.mark.parametrize(
    ("settings", "shown", "absent"),
    [
        ({"datasets": ["mini_to_cub"]}, ["64.51", "50.90", "51.42", "4f6ffb6"], "75.74"),
        ({"datasets": ["cifar_fs"]}, [r"72.0 $\pm$ 0.6", "Bertinetto", "72.10"], "Guan"),
        ({"datasets": ["omniglot"], "way": 20}, ["98.9", "Snell", "20-way"], "99.7"),
    ],
)
def test_other_peoples_accuracies_have_their_sources_and_never_fill_a_gap(settings, shown, absent):
    table = fragment(plan(**settings), "published")
    assert all(each in table for each in shown) and absent not in table
    assert r"ProtoNet & 5 & \emph{pending} & " in table


def test_a_variant_with_conv4_stands_beside_other_peoples_accuracies():
    variants = {"quick": {"options": {"first_order": True}}, "deep": {"backbones": ["resnet12"]}}
    study = plan(datasets=["cifar_fs"], methods=["maml"], variants={"maml": variants}, rhos=[1])
    for evaluation in study.evaluations:
        invent(evaluation, data=FULL_CUB | {"layout": "cifar_fs"})
    table = fragment(study, "published")
    assert table.count(r"MAML (quick)$^\dagger$$^\ddagger$ & 5 & $65.00") == 2
    assert "71.5" in table and "72.24" in table
    assert "deep" not in table


@pytest.mark.parametrize("name", ["table1", "tests", "gains", "comparisons", "published", "bounds"])
def test_every_table_of_accuracies_has_the_notes_and_marks(name):
    study = plan(methods=["maml"], query_imbalance=2, tests=[{"shot": 1}], score_untrained=True)
    for evaluation in study.evaluations:
        invent(evaluation)
    for table in fragment(study, name).split(r"\end{table*}")[:-1] or [""]:
        body, notes = table.rsplit(r"\end{tabular}", 1)
        assert r"$^\ddagger$" in body and r"$^\ddagger$Transductive" in notes
        assert "Queries are unbalanced: Dirichlet(2)." in notes


def test_a_further_test_has_the_marks_of_its_own_head_and_notes_of_its_own():
    study = plan(losses=["cross_entropy"], tests=[{"method": "tim"}, {"way": 10}])
    for evaluation in study.evaluations:
        invent(evaluation)
    table = fragment(study, "tests")
    assert r"by TIM$^\ddagger$$^{1}$" in table and "15-query$^{2}$" in table
    assert re.search(r"\(1\) [^(]*Transductive[^(]*TIM assumes.*\(2\) Training is 5-way\.", table)
