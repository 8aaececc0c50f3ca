"""How the built-in datasets meet a user's config."""

import pytest

from metamargin.errors import UserError
from metamargin.planning.planner import Planner
from tests.data.source_files import pack, png

pytestmark = pytest.mark.usefixtures("workdir")

CIFAR, OMNIGLOT, PAPER = (32, "padded_crop", False), (28, False, False), (84, True, None)


def plan(names, config=None, **settings):
    study = {"datasets": names, "methods": ["proto_net"], **settings}
    return Planner({"studies": {"mine": study}, **(config or {})}).study("mine")


def recipes(*arguments, **settings):
    study = plan(*arguments, **settings)
    runs = {each.dataset.name: each.run for each in study.trainings.values()}
    return [(run.image_size, run.augment, run.test_crop) for run in runs.values()]


def test_each_dataset_of_a_study_brings_its_usual_settings():
    assert recipes(["cifar_fs", "fc100", "omniglot", "cub"]) == [CIFAR, CIFAR, OMNIGLOT, PAPER]
    across = {"datasets": {"x": {"train_on": "omniglot", "test_on": "cifar_fs"}}}
    assert recipes(["x"], across) == [OMNIGLOT]


@pytest.mark.parametrize(
    ("config", "settings"),
    [
        ({}, {"image_size": 84}),
        ({"defaults": {"image_size": 84}}, {}),
        ({}, {"overrides": {"proto_net": {"image_size": 84}}}),
        ({}, {"variants": {"proto_net": {"large": {"image_size": 84}}}}),
    ],
)
def test_what_the_user_sets_wins(config, settings):
    assert recipes(["omniglot", "cub"], config, **settings) == [(84, False, False), PAPER]
    assert recipes(["cifar_fs"], config, **settings) == [(84, "padded_crop", False)]


def test_a_method_that_needs_larger_images_says_so():
    with pytest.raises(UserError, match="needs at least 30 pixels, not 28"):
        plan(["omniglot"], methods=["saml"])


@pytest.mark.parametrize("name", ["cifar_fs", "fc100"])
def test_a_copy_under_a_benchmarks_name_is_the_benchmark(workdir, name):
    pack(workdir / "in", {"apple/1.png": png(), "bear/1.png": png(1)})
    config = {"datasets": {name: {"source": "in"}}}
    spelt_out = {"datasets": {name: {"source": "in", "layout": name}}}
    assert recipes([name], config) == [CIFAR]
    assert plan([name], config).datasets == plan([name], spelt_out).datasets


@pytest.mark.parametrize("name", ["cifar_fs", "fc100", "omniglot", "tiered_imagenet"])
def test_layout_folders_keeps_the_runs_of_an_own_dataset_with_a_benchmarks_name(workdir, name):
    pack(workdir / "in", {"apple/1.png": png(), "bear/1.png": png(1)})
    own = plan([name], {"datasets": {name: {"source": "in", "layout": "folders"}}})
    other = plan(["other"], {"datasets": {"other": {"source": "in"}}})
    assert own.datasets[name].key == other.datasets["other"].key
    assert [job.run for job in own.trainings.values()] == [
        job.run for job in other.trainings.values()
    ]


def test_an_entry_without_images_adjusts_the_built_in_dataset():
    assert recipes(["omniglot"], {"datasets": {"omniglot": {"store_size": 56}}}) == [OMNIGLOT]
