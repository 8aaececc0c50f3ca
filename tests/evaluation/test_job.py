"""The record that the evaluation job writes."""

import pytest

from metamargin.data.episodes import Episodes
from metamargin.data.transforms import Transform
from metamargin.evaluation.job import evaluate
from metamargin.evaluation.scoring import Scorer
from metamargin.models import saved
from metamargin.run import model_file
from metamargin.storage.files import read_record
from tests.small import CPU, SHAPE, small_run, trainer


@pytest.fixture(scope="module")
def model(split, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    trainer(small_run("baseline_pp", "multi_margin", rho=0.01), folder, split).train_to([0])
    return model_file(folder, 0)


@pytest.fixture(scope="module")
def episodes(split):
    return {part: Episodes.draw(split, part, SHAPE, 30) for part in ("validation", "test")}


def record_of(model, split, episodes, **options):
    output = model.with_name("evaluated.json")
    evaluate(model, split, [episodes["validation"]], [episodes["test"]], options, CPU, output)
    return read_record(output, "evaluation")


def accuracies(model, split, episodes, **options):
    method, _ = saved.load(model, **options)
    return Scorer(split, episodes, Transform(22), CPU).accuracies(method)


def test_the_accuracy_that_chooses_rho_is_of_validation_classes(model, split, episodes):
    validation, test = (accuracies(model, split, each).mean() for each in episodes.values())
    assert validation != test
    assert record_of(model, split, episodes)["validation_accuracy"] == validation


def test_the_evaluations_options_reach_the_method(model, split, episodes):
    expected = accuracies(model, split, episodes["test"], head_loss="cross_entropy").tolist()
    assert expected != accuracies(model, split, episodes["test"]).tolist()
    assert record_of(model, split, episodes, head_loss="cross_entropy")["accuracies"] == expected


def test_a_head_does_not_score_the_kept_features_of_a_replaced_model(split, episodes, workdir):
    def scored(folder):
        output = folder / "evaluated.json"
        arguments = (
            model_file(folder, 0),
            split,
            *([x] for x in episodes.values()),
            {},
            CPU,
            output,
        )
        evaluate(*arguments, head={"name": "simple_shot"})
        return read_record(output, "evaluation")["accuracies"]

    first, second = workdir / "first", workdir / "second"
    for seed, folder in enumerate([first, second]):
        trainer(small_run(seed=seed), folder, split).train_to([0])
    expected = scored(second)
    assert scored(first) != expected
    model_file(second, 0).replace(model_file(first, 0))
    assert scored(first) == expected
