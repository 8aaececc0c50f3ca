"""The studies under results/measured/, and the figures that the docs take from them."""

import re
import shutil
from dataclasses import replace

import pandas as pd
import pytest

import metamargin
from metamargin.catalogue import METHODS
from metamargin.cli import main
from metamargin.papers.guan2020.paper import published
from metamargin.planning import config, study_file
from metamargin.planning.resolve import resolve
from metamargin.runtime.project import ROOT
from metamargin.storage.files import read_record
from metamargin.storage.integrity import weights_digest
from tests.pages import read, section

MEASURED = ROOT / "results/measured"
PAGE = "results/measured/README.md"
EXPORTS = sorted(path.parent for path in MEASURED.glob("*/study.json"))
STUDIES = [MEASURED / "studies.yaml", ROOT / "examples/eurosat.yaml"]
TOO_LARGE_TO_KEEP = MEASURED / "eurosat/episodes.csv"
each_export = pytest.mark.parametrize("folder", EXPORTS, ids=lambda path: path.name)


def row(page, title):
    """The other cells of the first row of a table that has this title."""
    cells = re.search(rf"^\| \**{re.escape(title)}[^|]*\|(.*)\|$", read(page), re.M)[1]
    return [cell.strip(" *") for cell in cells.split("|")]


def with_interval(figures):
    return f"{figures.accuracy:.2f} ± {figures.ci95:.2f}"


def paths_of(study):
    return [job.path for job in study.scorings]


def files(folder):
    kept = (path for path in folder.rglob("*") if path.is_file() and path != TOO_LARGE_TO_KEEP)
    return {path.relative_to(folder) for path in kept}


@each_export
def test_a_study_was_run_as_studies_yaml_has_it(folder):
    recorded = study_file.read(folder / "study.json")
    given = config.load({}, STUDIES)["studies"][folder.name]
    starts = [job for job in recorded.trainings.values() if job.start and not job.source]
    files = {x.start: {"path": x.start, "sha256": x.run.init_from["sha256"]} for x in starts}
    planned = resolve(replace(given, weights_files=files), recorded.datasets)
    assert planned.trainings.keys() == recorded.trainings.keys()
    assert paths_of(planned) == paths_of(recorded)


@pytest.mark.slow
@each_export
def test_the_tables_are_those_that_the_records_give(folder, tmp_path):
    shutil.copytree(folder / "records", tmp_path / "records")
    shutil.copy(folder / "study.json", tmp_path)
    assert main(["rebuild", str(tmp_path)]) == 0
    assert {folder / name for name in files(tmp_path) ^ files(folder)} <= {TOO_LARGE_TO_KEEP}
    for name in files(folder):
        if name.suffix == ".tex":
            assert (tmp_path / name).read_bytes() == (folder / name).read_bytes(), name
        elif name.suffix == ".csv":  # the last digits depend on the libraries
            pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name), pd.read_csv(folder / name))


@each_export
def test_the_figures_columns_are_documented(folder):
    documented = set(re.findall(r"`(\w+)`", section("docs/results.md", "The figures' CSV files")))
    for path in folder.glob("figures/*.csv"):
        assert set(pd.read_csv(path)) <= documented, path.name


@pytest.mark.parametrize("page", ["README.md", PAGE])
@pytest.mark.parametrize("loss", ["cross_entropy", "multi_margin"])
def test_the_headline_is_quoted_as_measured_and_as_published(page, loss):
    summary = pd.read_csv(MEASURED / "headline/summary.csv")
    (ours,) = summary[summary.loss == loss].itertuples()
    theirs = published()["mini_imagenet", "proto_net", 5, loss]
    assert (ours.train_episodes, ours.test_episodes) == (40_000, 600)
    quoted = row(page, f"miniImageNet, {loss.replace('_', '-')}")
    assert quoted[:2] == [with_interval(ours), with_interval(theirs)]
    assert re.search(rf" {theirs.accuracy - ours.accuracy:.1f} (and|points|\|)", read(page))


@pytest.mark.parametrize("loss", ["cross_entropy", "multi_margin"])
def test_the_headlines_models_are_those_that_were_scored(loss, workdir):
    model = MEASURED / f"proto_net-{loss}.safetensors"
    (record,) = MEASURED.glob(f"headline/records/*/*{loss}*/evaluated-40000-*")
    assert weights_digest(model) == read_record(record, "evaluation")["weights"]
    assert metamargin.load(model).opened.run.loss == loss


@pytest.mark.parametrize(
    ("page", "title", "file", "method", "shot"),
    [
        ("README.md", "CIFAR-FS, ProtoNet", "cifar_fs/summary.csv", "proto_net", 5),
        ("README.md", "CIFAR-FS, RelationNet", "cifar_fs/summary.csv", "relation_net", 5),
        ("README.md", "CIFAR-FS, first-order MAML", "cifar_fs/summary.csv", "maml", 5),
        ("README.md", "Omniglot, 20-way 1-shot", "omniglot/tests.csv", "proto_net", 1),
        ("README.md", "Omniglot, 5-way 5-shot", "omniglot/summary.csv", "proto_net", 5),
        ("README.md", "CIFAR-100, zero-shot", "cifar100/summary.csv", "zero_shot", 1),
        (PAGE, "CIFAR-100, zero-shot", "cifar100/summary.csv", "zero_shot", 1),
        (PAGE, "Omniglot, 5-way 1-shot", "omniglot/summary.csv", "proto_net", 1),
        (PAGE, "Omniglot, 20-way 1-shot", "omniglot/tests.csv", "proto_net", 1),
        (PAGE, "Omniglot, 5-way 5-shot", "omniglot/summary.csv", "proto_net", 5),
        (PAGE, "Omniglot, 20-way 5-shot", "omniglot/tests.csv", "proto_net", 5),
    ],
)
def test_the_other_benchmarks_are_quoted_as_measured(page, title, file, method, shot):
    which = f"method == '{method}' and shot == {shot} and loss == 'cross_entropy'"
    rows = pd.read_csv(MEASURED / file).query(which)
    assert [row(page, title)[0]] == [*map(with_interval, rows.itertuples())]


def test_the_pairs_of_losses_are_quoted_as_measured():
    summary = pd.read_csv(MEASURED / "cifar_fs/summary.csv")
    budgets = summary.episodes_seen.fillna(summary.pretrain_epochs)
    assert list(budgets) == [400 if x == "baseline_pp" else 40_000 for x in summary.method]
    for pair in pd.read_csv(MEASURED / "cifar_fs/comparisons.csv").itertuples():
        runs = summary[summary.method == pair.method].sort_values("loss")
        difference = f"{pair.difference:+.2f} ({pair.low:+.2f} to {pair.high:+.2f})"
        assert row(PAGE, METHODS[pair.method].title)[:4] == [
            *map(with_interval, runs.itertuples()),
            difference.replace("-", "−"),
            pair.verdict,
        ]
        assert pair.verdict == "equivalent"  # as the README says of them all


def test_the_gap_to_the_paper_is_split_as_measured():
    ours, theirs = (
        read_record(next(MEASURED.glob(f"{name}/records/*/*cross_entropy*/eval*")), "evaluation")
        for name in ("headline", "outside")
    )
    assert ours["episodes"] == theirs["episodes"]
    lead = pd.Series(ours["accuracies"]) - theirs["accuracies"]
    (outside,) = pd.read_csv(MEASURED / "outside/summary.csv").itertuples()
    assert row(PAGE, "Our copy") == [with_interval(outside)]
    assert f"{lead.mean():+.1f} ± {1.96 * lead.sem():.1f} points".replace("-", "−") in read(PAGE)
    at_full_size = float(row(PAGE, "Full-size images")[0].split()[0])
    for page in ("README.md", PAGE):
        assert f"loses {at_full_size - outside.accuracy:.1f} points" in read(page)


@pytest.mark.parametrize(("study", "methods"), [("baselines", 13), ("families", 7), ("eurosat", 5)])
def test_a_table_is_quoted_as_measured(study, methods):
    quoted = section(PAGE, study)
    table = (MEASURED / study / "bare/table1.tex").read_text("utf-8")
    as_markdown = re.sub(r"\\mathbf|[${}]", "", table.replace("$^\\ddagger$", " ‡"))
    rows = re.findall(r"^(.*±.*) \\\\", as_markdown.replace("\\pm", "±").replace("&", "|"), re.M)
    assert len(rows) == methods and [row for row in rows if f"| {row} |" not in quoted] == []


def test_the_search_of_protonets_rate_is_quoted_as_measured():
    tried = pd.read_csv(MEASURED / "baselines/candidates.csv").query("shot == 1")
    default, _, best = tried[tried.method == "proto_net"].validation_accuracy
    assert f"{default:.1f}% at 0.001 and {best:.1f}% at 0.00001" in read(PAGE)


def test_no_method_beats_logistic_regression_on_eurosat_as_its_page_says():
    assert {*pd.read_csv(MEASURED / "eurosat/comparisons.csv").verdict} == {"worse", "inconclusive"}


def test_the_cost_of_shrinking_is_quoted_as_measured():
    summary = pd.read_csv(MEASURED / "shrinking/summary.csv", index_col="source_side")
    large, small = summary.validation_accuracy[[84, 42]]
    assert row(PAGE, "At twice its size") == [f"{large:.2f}"]
    assert row(PAGE, "At its own size") == [f"{small:.2f}"]
    assert f"costs {large - small:.1f} points" in read(PAGE)


def test_the_sweep_of_rho_is_quoted_as_measured():
    points = pd.read_csv(MEASURED / "cifar_fs/figures/figure1b.csv")
    (point,) = points[points.rho != 1].itertuples()
    assert f"ρ = {point.rho:g} gives {point.accuracy:.2f}" in read(PAGE)


def test_the_speed_ratios_are_the_benchmarks():
    def ratio(title):
        return row("docs/performance.md", title)[-1]

    others = ["Baseline++ batch", "MAML", "MatchingNet", "RelationNet", "MetaOptNet", "SAML"]
    fastest = sorted(map(ratio, others), key=float)
    assert row("README.md", "A training step of six") == [f"{fastest[0]}–{fastest[-1]}"]
    assert row("README.md", "A training step of ProtoNet") == [ratio("ProtoNet episode")]
    assert row("README.md", "Testing ProtoNet") == [ratio("ProtoNet, 600 test episodes")]


def test_the_cost_of_the_paper_is_quoted_from_its_plan():
    total = re.search(r"^In all.*", read("results/measured/paper-plan.txt"), re.M)[0]
    _, runs, done, *costs = re.split(r"  +", total)
    quoted = " ".join(section("README.md", "Rerun the paper").split())
    assert done == "0"
    for figure in (f"{runs} training runs", *costs):
        assert figure in quoted
