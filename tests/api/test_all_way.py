"""Every class at once, variable episodes and datasets for testing only, from images to tables."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import metamargin
from metamargin.api.making import make
from metamargin.cli import main
from metamargin.data.episodes import Episodes
from metamargin.data.splits import Split
from metamargin.datasets import BENCHMARKS
from metamargin.errors import UserError
from metamargin.evaluation import features
from metamargin.outputs import registry
from metamargin.outputs.messages import closing
from metamargin.outputs.page.content import write_page
from metamargin.papers.guan2020.paper import PAPER
from metamargin.planning.planner import Planner
from metamargin.report.verdicts.statistics import paired
from tests.api.conftest import STUDY, finish
from tests.data.source_files import pack
from tests.datasets.test_cifar import python_version
from tests.report.invented import fragment, plan, rows, write
from tests.small import pictures, write_class_folders

CLASSES = ["ash", "beech", "silver_birch"]
ALL_WAY = {
    "datasets": ["trees"],
    "protocol": "all_way",
    "methods": ["simple_shot"],
    "shots": [1, 5],
    "seeds": [0, 1],
    "pretrain_epochs": 0,
    "image_size": 16,
    "device": "cpu",
}


def write_parts(folder, sizes=None, classes=CLASSES):
    """Write PART/CLASS/N.png, and return each file's path, class and part."""
    found = []
    for seed, (part, size) in enumerate((sizes or {"train": 9, "test": 6}).items()):
        for name in classes:
            (folder / part / name).mkdir(parents=True)
            for number, pixels in enumerate(pictures(name, 0, 30)[10 * seed :][:size]):
                Image.fromarray(pixels).save(folder / part / name / f"{number}.png")
                found.append((f"{part}/{name}/{number}.png", name, part))
    return found


def config(source="trees", dataset=None, **study):
    datasets = {"trees": {"source": source} | (dataset or {})}
    return {"datasets": datasets, "studies": {"mine": ALL_WAY | study}}


def task(file):
    """The names of a stored task's examples and queries."""
    subset = Split.open(Path(file.dataset.split)).subsets["test"]

    def names(own):
        return [f"{subset.class_of(row)}/{subset.store.names[row]}" for row in own]

    support, queries = zip(*Episodes.load(Path(file.path)).first_by_class(), strict=True)
    return names(np.concatenate(support)), names(np.concatenate(queries))


def file_of(name):
    label, part, file = name.split("/")
    return f"trees/{part}/{label}/{file}"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder, embedded = tmp_path_factory.mktemp("all_way"), []
    write_parts(folder / "trees")
    settings = {
        "methods": ["simple_shot", "logistic"],
        "search": {"options.logistic.c": [0.01, 100]},
        "compare": {"by": "method", "baseline": "simple_shot"},
    }
    with pytest.MonkeyPatch.context() as patch:
        embed = features.embed_all
        patch.setattr(features, "embed_all", lambda *a: embedded.extend(a[1].rows) or embed(*a))
        return folder, finish(folder, config(**settings)), embedded


@pytest.fixture
def study(finished, monkeypatch):
    monkeypatch.chdir(finished[0])
    return finished[1]


def test_each_seed_draws_its_examples_and_a_smaller_shots_are_among_a_larger_ones(study):
    jobs = {(cell.seed, cell.shot): cell.candidates[0] for cell in study.cells}
    examples = {}
    for (seed, shot), job in jobs.items():
        (support, queries), (same, validation) = task(job.test), task(job.validation)
        assert len(support) == 3 * shot and support == same
        assert len(validation) == 3 * min(shot, 4) and {*validation}.isdisjoint(support)
        assert all("/train/" in name for name in support + validation)
        assert len({*queries}) == 18 and all("/test/" in name for name in queries)
        examples[seed, shot] = {*support}
    assert examples[0, 1] < examples[0, 5] != examples[1, 5] > examples[1, 1]


def test_no_run_embeds_an_image_twice(finished):
    _, study, embedded = finished
    assert np.bincount(embedded).max() == len(study.trainings) == 2


def test_the_accuracy_is_that_of_the_examples_alone_on_every_test_image(study):
    (cell,) = (x for x in study.cells if (x.method, x.shot, x.seed) == ("simple_shot", 5, 1))
    job = cell.candidates[0]
    model = metamargin.load(job.model, method="simple_shot")
    support, queries = (model.embed([*map(file_of, names)]) for names in task(job.test))
    support, queries = (x - support.mean(0) for x in (support, queries))
    means = (support / support.norm(dim=1, keepdim=True)).view(3, 5, -1).mean(1)
    distances = (queries[:, None] / queries.norm(dim=1)[:, None, None] - means).norm(dim=2)
    right = distances.argmin(1).numpy() == np.arange(3).repeat(6)
    assert json.loads(Path(job.path).read_text())["accuracies"] == (100 * right).tolist()


def test_the_reports_cover_both_the_draws_and_the_test_images(study):
    tables = metamargin.results("results/mine")
    by_image = tables["episodes"].query("method == 'logistic' and shot == 1")
    mean = paired(by_image.pivot(index="seed", columns="episode", values="accuracy").to_numpy())
    assert [degrees for _, degrees in mean.parts] == [1, 17]
    table = fragment(study, "table1")
    assert re.search(rf"{mean.mean:.2f}\D+{mean.half_width():.2f}", table)
    for words in ("all-way 5-shot", "18 images of 3 classes", "one view", "each seed's validation"):
        assert words in table
    assert set(tables["comparisons"].episodes) == {18} and set(tables["summary"].way) == {3}
    points = rows(write(study, "figures/shots.pdf", ".").with_suffix(".csv"))
    (point,) = (x for x in points if (x["method"], x["shot"]) == ("logistic", "1"))
    assert len(points) == 4 and float(point["ci95"]) == pytest.approx(mean.half_width())


def test_the_reports_speak_of_no_training_loss_or_episode_that_there_was_not(study):
    for name in filter(re.compile("figures/.*pdf").match, registry.planned(study)):
        write(study, name, study.folder)
    write_page(study, Path("report.html"))
    page = re.sub(r'src="[^"]*"|<td>losses</td>.*', "", Path("report.html").read_text("utf-8"))
    absent = "Cross-entropy|Learning|The runs behind|[ _]episodes?<|test episode|<td>(way|query)<"
    assert re.findall(absent, page + closing(study)) == []


@pytest.mark.parametrize("protocol", ["all_way", "variable"])
def test_no_published_accuracy_is_quoted_beside_another_protocols(protocol, workdir):
    study = plan(protocol=protocol, train_episodes=0, seeds=[0])
    assert PAPER.published(study, "cub") == {}
    assert "tables/published.tex" not in registry.files(study)


def test_a_seed_chooses_on_its_own_validation_images(study):
    cells = [cell for cell in study.cells if cell.points]
    assert cells and not any(cell.of_all_seeds for cell in cells)


def test_evaluate_gives_the_studys_accuracy(study, capsys):
    summary = metamargin.results("results/mine")["summary"]
    row = summary.query("method == 'simple_shot' and shot == 5 and seed == 0").iloc[0]
    flags = ["--way", "all", "--shot", "5", "--seeds", "1", "--json"]
    for data in (["./trees"], ["trees", "--configfile", "mine.yaml"]):
        assert main(["evaluate", row.model, "--data", *data, *flags]) == 0
        found = json.loads(capsys.readouterr().out)
        assert (found["accuracy"], found["ci95"]) == (row.accuracy, row.ci95)


def test_a_certificate_speaks_of_images_and_needs_them_labelled_one_by_one(workdir):
    write_parts(workdir / "trees")
    study = finish(workdir, config(methods=["simple_shot", "bd_cspn"], shots=[1], seeds=[0]))
    bounds = metamargin.results("results/mine")["bounds"].set_index("method")
    assert set(bounds.way) == {len(CLASSES)}
    assert bounds.value["simple_shot"].notna().all() and bounds.value["bd_cspn"].isna().all()
    assert "episodes" not in " ".join([*bounds.holds_for, fragment(study, "bounds")])


def split_of(settings, name="trees"):
    """Each split's images, by class and file."""
    plan = Planner(settings).plan("mine")
    make(path := plan.study.datasets[name].split, plan)
    return {
        part: {
            (x, subset.store.names[row].rpartition("/")[2])
            for x, own in subset.classes.items()
            for row in own
        }
        for part, subset in Split.open(Path(path)).subsets.items()
    }


def write_coops_split(path, files):
    parts = {"train": [], "val": [], "test": []}
    for file, name, part in files:
        parts[part].append([file, sum(map(ord, name)), name])
    path.write_text(json.dumps(parts))


@pytest.mark.parametrize("form", ["csv", "beside", "split_file", "list"])
def test_a_file_gives_each_image_its_split(form, workdir):
    write_parts(workdir / "trees", {"images": 9})
    parts = ["test", "train", "val"] * 3
    files = [(f"{name}/{i}.png", name, parts[i]) for name in CLASSES for i in range(9)]
    if form == "csv":
        lines = ["file,label,split", *(f"images/{','.join(row)}" for row in files)]
        Path("trees/labels.csv").write_text("\n".join(lines))
    else:
        path = Path("trees/split_zhou_Trees.json" if form == "beside" else "split.json")
        write_coops_split(path, files)
    settings = {
        "csv": config("trees/labels.csv"),
        "beside": config(),
        "split_file": config(dataset={"split_file": "split.json"}),
        "list": config(["trees", "split.json"]),
    }
    assert split_of(settings[form]) == {
        part: {(name, f"{i}.png") for name in CLASSES for i in range(first, 9, 3)}
        for first, part in enumerate(["test", "train", "validation"])
    }


def test_eurosat_takes_coops_split_or_else_draws_one(workdir):
    names = BENCHMARKS["eurosat"].names
    write_parts(workdir / "eurosat", {"2750": 10}, names)
    settings = {
        "datasets": {"eurosat": {"source": "eurosat"}},
        "studies": {"mine": ALL_WAY | {"datasets": ["eurosat"]}},
    }
    assert [*map(len, split_of(settings, "eurosat").values())] == [50, 20, 30]
    parts = ["train"] * 7 + ["val", "test", "test"]
    files = [(f"{x}/{i}.png", names[x], parts[i]) for x in names for i in range(10)]
    write_coops_split(Path("eurosat/split_zhou_EuroSAT.json"), files)
    assert split_of(settings, "eurosat")["validation"] == {(name, "7.png") for name in names}


def test_cifar100_keeps_its_own_test_images(workdir):
    settings = {
        "datasets": {"cifar100": {"source": str(pack(workdir / "c.tar.gz", python_version()))}},
        "studies": {"mine": ALL_WAY | {"datasets": ["cifar100"]}},
    }
    found = split_of(settings, "cifar100")
    assert found["test"] == {(name, f"{name}_s_0.png") for name in ("bed", "crab", "train")}
    assert len(found["train"]) == 3 and not found["validation"]


def test_a_test_image_that_also_trains_is_left_out(workdir):
    write_parts(workdir / "trees")
    Path("trees/test/beech/copy.png").write_bytes(Path("trees/train/ash/0.png").read_bytes())
    assert [*map(len, split_of(config()).values())] == [27, 0, 18]


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"pretrain_epochs": 1}, "would be trained, but `all_way` learns from its few examples"),
        ({"methods": ["clap"]}, "backbones: conv4 has no text half to read class names with"),
        ({"query_imbalance": 2}, "query_imbalance: it has no effect"),
        ({"tests": [{"protocol": "episodes"}]}, "Give the test another `dataset`"),
        ({"tests": [{"shot": 2}]}, "its choices would rest on another shot"),
        ({"shots": [6]}, "'ash' of trees has 9 train images, and needs 10 with 4 for validation"),
    ],
)
def test_what_all_way_cannot_do_is_refused_before_any_run(study, message, workdir):
    write_parts(workdir / "trees")
    with pytest.raises(UserError, match=message):
        finish(workdir, config(**study))
    assert not Path("results/runs").exists()


def test_a_source_that_is_split_by_class_is_refused(workdir):
    write_class_folders(workdir / "trees")
    with pytest.raises(UserError, match="'class02' of trees has no train image"):
        split_of(config())


def test_a_dataset_for_testing_only_has_each_further_test(workdir):
    write_class_folders(workdir / "images")
    write_parts(workdir / "unseen", {"all": 8}, "abcdefg")
    write_parts(workdir / "trees")
    datasets = {
        "2024": {"source": "images"},
        "unseen": {"source": "unseen", "split": {"train": 0, "validation": 0, "test": 1}},
        "trees": {"source": "trees"},
    }
    tests = [
        {"dataset": "unseen", "query_imbalance": 2},
        {"dataset": "unseen", "protocol": "variable"},
        {"dataset": "trees", "protocol": "all_way"},
    ]
    settings = STUDY | {"methods": ["proto_net"], "options": {}, "tests": tests}
    study = finish(workdir, {"datasets": datasets, "studies": {"mine": settings}})
    found = rows("results/mine/tests.csv")
    assert [(x["test_protocol"], x["test_way"], x["test_query_imbalance"]) for x in found] == [
        ("episodes", "3", "2.0"),
        ("variable", "", ""),
        ("all_way", "3", ""),
    ]
    assert Episodes.load(Path(study.tests[0][0].candidates[0].test.path)).labels is not None
    table = fragment(study, "tests")
    for words in ("Dirichlet(2)", "variable way and shot", "7 test classes", "all-way 2-shot"):
        assert words in table


def test_a_study_on_a_dataset_for_testing_only_trains_and_chooses_nothing(workdir):
    write_parts(workdir / "trees", {"all": 8}, "abcdefg")
    dataset, usual = {"split": {"test": 1}}, {"protocol": "variable", "shots": [5], "seeds": [0]}
    usual |= {"test_episodes": 4, "losses": ["multi_margin"]}
    study = finish(workdir, config(dataset=dataset, **usual))
    (row,) = rows("results/mine/summary.csv")
    assert (row["validation_accuracy"], row["test_episodes"]) == ("", "4")
    assert "variable way and shot" in fragment(study, "table1")
    for change, message in [
        ({"pretrain_epochs": 1}, "trees has no training classes"),
        ({"shots": [1, 5]}, "shots: .* Give one"),
        ({"search": {"options.simple_shot.features": ["raw"]}}, "no validation classes"),
    ]:
        with pytest.raises(UserError, match=message):
            Planner(config(dataset=dataset, **usual | change)).plan("mine")
