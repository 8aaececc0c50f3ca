"""A model is not scored on classes that it has seen, unless that is asked for."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

import metamargin
from metamargin.errors import UserError
from metamargin.report.notes import data_notes, recipe_notes
from metamargin.report.results import results_of
from tests.api.conftest import STUDY, finish
from tests.small import pictures, write_class_folders

SHAPE = {"way": 3, "shot": 2, "query": 2, "episodes": 4}
UNSEEN = {"new0", "new1", "new2"}


def add_class(folder, images):
    folder.mkdir(parents=True)
    for number, pixels in enumerate(images):
        Image.fromarray(pixels).save(folder / f"{number}.png")


def finished(folder, tests):
    """`other` tests on three new classes, on two by a seen name, and on one by its images."""
    write_class_folders(folder / "images")
    for number, part in enumerate(["train"] * 3 + ["validation"] * 3):
        add_class(folder / "other" / part / f"x{number}", pictures(f"x{number}"))
    for name in (*UNSEEN, "Class00", "class02"):
        add_class(folder / "other/test" / name, pictures(name, seed=1))
    shutil.copytree(folder / "images/train/class01", folder / "other/test/renamed")
    datasets = {"2024": {"source": "images"}, "other": {"source": "other"}}
    study = STUDY | {"methods": ["proto_net"], "tests": tests}
    return finish(folder, {"datasets": datasets, "studies": {"mine": study}})


@pytest.fixture(scope="module")
def tested(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seen")
    tests = [{"dataset": "other"}, {"dataset": "other", "seen_classes": True}]
    return folder, finished(folder, tests)


def test_a_further_test_leaves_them_out_and_says_so(tested, monkeypatch):
    monkeypatch.chdir(tested[0])
    left_out, asked = map(results_of, tested[1].tests)
    assert left_out[0].record["classes"].keys() == UNSEEN
    assert "of other: 3 that the model was trained or validated on" in "".join(data_notes(left_out))
    assert len(asked[0].record["classes"]) == 6
    assert "Classes seen in training are not left out." in recipe_notes(asked)


def test_a_further_test_with_too_few_other_classes_is_refused(workdir):
    with pytest.raises(UserError, match=r"3 of the 6 test classes.*`seen_classes: true`"):
        finished(workdir, [{"dataset": "other", "way": 4}])


def test_evaluate_leaves_them_out_too(tested, monkeypatch, tmp_path):
    monkeypatch.chdir(tested[0])
    model = Path(tested[1].evaluations[0].model).absolute()
    assert metamargin.evaluate(model, "other/test", **SHAPE).classes == 3
    assert metamargin.evaluate(model, "other/test", seen_classes=True, **SHAPE).classes == 6
    monkeypatch.chdir(tmp_path)
    assert metamargin.evaluate(model, tested[0] / "other/test", **SHAPE).classes == 3
    # Away from its project, a model still knows its classes' names.
    model = shutil.copy(model, tmp_path)
    with pytest.raises(UserError, match="--seen-classes"):
        metamargin.evaluate(model, tested[0] / "images/train", **SHAPE)
