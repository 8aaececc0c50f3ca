"""A study with heads, further tests and unbalanced queries, run by the workflow's own jobs."""

import re
from pathlib import Path

import numpy as np
import pytest

import metamargin
from metamargin.data.episodes import Episodes, EpisodeSpec, save_groups
from metamargin.data.splits import Split
from metamargin.evaluation import features
from metamargin.models import head_file
from metamargin.outputs import messages
from metamargin.protocols import PROTOCOLS
from tests.api.conftest import STUDY, finish
from tests.report.invented import fragment, plan
from tests.small import write_class_folders

SETTINGS = {key: STUDY[key] for key in STUDY if key != "options"} | {"losses": ["cross_entropy"]}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder, calls = tmp_path_factory.mktemp("heads"), []
    study = SETTINGS | {
        "methods": ["meta_baseline", "simple_shot", "tim", "logistic"],
        "shots": [1, 2],
        "options": {"tim": {"steps": 3}},
        "overrides": {"logistic": {"init_from": "meta_baseline", "shots": [2]}},
        "tests": [{"way": 4, "shot": 3}, {"dataset": "other", "method": "logistic"}],
    }
    write_class_folders(folder / "images")
    datasets = {"2024": {"source": "images"}, "other": {"source": "images", "split": {"test": 0.5}}}
    with pytest.MonkeyPatch.context() as patch:
        embed = features.embed_all
        patch.setattr(features, "embed_all", lambda *a: calls.append(a) or embed(*a))
        found = finish(folder, {"datasets": datasets, "studies": {"mine": study}})
    return folder, found, calls


@pytest.fixture
def tables(finished, monkeypatch):
    monkeypatch.chdir(finished[0])
    return metamargin.results("results/mine")


def test_heads_share_one_run_and_its_features(finished, tables):
    _, study, calls = finished
    assert sorted(x.run.method for x in study.trainings.values()) == [
        "baseline",
        *["meta_baseline"] * 2,
    ]
    runs = tables["summary"].model.map(lambda model: Path(model).parent)
    models = runs.groupby(tables["summary"].method).unique().map(list)
    assert len(models["tim"]) == 1 and models["tim"] == models["simple_shot"]
    assert models["logistic"] == models["meta_baseline"][1:]
    embedded = [
        (method.backbone.trained.backbone[0].weight.sum().item(), loader.images.filename, row)
        for method, loader, _ in calls
        if hasattr(method.backbone, "trained")
        for row in loader.rows
    ]
    assert len(set(embedded)) == len(embedded) > 3
    accuracy = tables["summary"].query("method == 'tim'").accuracy.iloc[0]
    assert re.search(rf"^TIM‡ +1 +{accuracy:.2f} ±", messages.closing(study), re.M)


@pytest.mark.parametrize(("name", "options"), [("simple_shot", {}), ("tim", {"steps": 3})])
def test_evaluate_gives_a_heads_accuracy_exactly(name, options, tables):
    row = tables["summary"].query("method == @name and shot == 2").iloc[0]
    model = metamargin.load(head_file.load(Path(row.model)).model, method=name, options=options)
    shape = {"way": 3, "shot": 2, "query": 2, "episodes": 8, "configfile": "mine.yaml"}
    expected = tables["episodes"].query("method == @name and shot == 2").accuracy
    assert metamargin.evaluate(model, "2024", **shape).accuracies.round(4).tolist() == [*expected]
    assert model.method.centre is None  # it would be the wrong one for other data


def test_further_tests_are_what_evaluate_gives(tables):
    model = tables["summary"].query("method == 'meta_baseline' and shot == 2").model.item()
    rows = tables["tests"].query("method == 'meta_baseline' and shot == 2")
    assert len(rows) == 2
    for row in rows.itertuples():
        shape = {
            "way": row.test_way,
            "shot": row.test_shot,
            "episodes": 8,
            "configfile": "mine.yaml",
        }
        opened = metamargin.load(model, method=row.test_method)
        found = metamargin.evaluate(opened, str(row.test_dataset), **shape)
        assert round(found.accuracy, 4) == row.accuracy


def test_the_confusion_matrix_and_the_classes_add_up_to_the_accuracy(finished, tables):
    for row in tables["summary"].itertuples():
        matrix, classes = (
            tables[x].query(f"method == '{row.method}' and shot == {row.shot}")
            for x in ("confusion", "classes")
        )
        right = matrix[matrix["class"] == matrix.predicted].queries.sum()
        assert matrix.queries.sum() == 8 * 6 and right / 0.48 == pytest.approx(
            row.accuracy, abs=1e-3
        )
        assert np.average(classes.accuracy, weights=classes.queries) == pytest.approx(
            row.accuracy, abs=1e-3
        )
    assert "4 test classes with 32 images. That is few" in fragment(finished[1], "table1")


def test_a_pretrained_backbone_is_scored_as_it_is(workdir):
    study = plan(methods=["simple_shot", "tim"], losses=["cross_entropy"], backbones=["timm/x"])
    assert [job.budgets for job in study.trainings.values()] == [{0}]


def test_unbalanced_queries_keep_their_labels_and_never_repeat_the_support(split, tmp_path):
    shape, subset = EpisodeSpec(3, 2, 3), split.subsets["test"]
    protocol = PROTOCOLS["episodes"](**vars(shape), imbalance=0.3)
    save_groups(protocol.groups(split, "test", 40), tmp_path / "drawn")
    episodes = Episodes.load(tmp_path / "drawn")
    for rows, labels in zip(shape.flatten(episodes.rows), episodes.query_labels, strict=True):
        names = [*map(subset.class_of, rows)]
        assert len({*rows}) == 15 and names[6:] == [names[2 * label] for label in labels]
    counts = np.stack([np.bincount(each, minlength=3) for each in episodes.query_labels])
    assert (counts.min(), counts.max()) == (0, 6)


def test_a_study_is_graded_on_its_unbalanced_queries(workdir):
    write_class_folders(workdir / "images")
    settings = SETTINGS | {"methods": ["proto_net"], "query_imbalance": 0.5}
    study = finish(
        workdir, {"datasets": {"2024": {"source": "images"}}, "studies": {"mine": settings}}
    )
    (job,) = study.evaluations
    episodes, model = Episodes.load(Path(job.test.path)), metamargin.load(job.model)
    found = model.embed(Split.open(Path(job.test.dataset.split)).subsets["test"].store.images)
    found = found[episodes.rows]
    nearest = (found[:, :, 2:].flatten(1, 2)[:, :, None] - found[:, None, :, :2].mean(3)).norm(
        dim=3
    )
    right = nearest.argmin(2).numpy() == episodes.labels
    assert metamargin.results("results/mine")["summary"].accuracy[0] == round(100 * right.mean(), 4)
    assert "Dirichlet(0.5)" in fragment(study, "table1")
