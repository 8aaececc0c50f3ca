"""The default crop, and finding runs whose plug-in or crop would now give them another name."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from metamargin.data.transforms import Transform
from metamargin.planning import study_file
from metamargin.planning.planner import Planner
from metamargin.planning.set_aside import set_aside
from metamargin.storage import tensorfiles
from tests.small import outcome, small_run, trainer, write_class_folders

pytestmark = pytest.mark.usefixtures("workdir")

SECOND = Path(__file__).parents[1] / "stored" / "0.1-second"
PLUGIN = '''"""A method."""
from metamargin.methods.proto_net import ProtoNet
class Mine(ProtoNet):
    title = "Mine"
    scale = 1
'''


def trainings(config=None, **settings):
    study = {"datasets": ["cub"], "methods": ["proto_net"], "shots": [1], "rhos": [1], **settings}
    return [*Planner({"studies": {"a": study}, **(config or {})}).study("a").trainings.values()]


def begin(job, version):
    """Leave a model of a run, as a release would."""
    record = {"run": vars(job.run), "provenance": [{"versions": {"metamargin": version}}]}
    tensorfiles.save(Path(job.models[0]), "model", {"weight": np.zeros(1)}, record)


@pytest.mark.parametrize(
    ("augment", "size", "crop"),
    [
        ("auto", 24, "enlarged_crop"),
        ("auto", 32, "enlarged_crop"),
        ("auto", 22, "resized_crop"),
        (True, 24, "resized_crop"),
        ("padded_crop", 22, "padded_crop"),
        (False, 24, False),
    ],
)
def test_the_default_crop_suits_the_images_and_any_other_is_obeyed(augment, size, crop, split):
    run = small_run(augment=augment, image_size=size)  # the images have 24 pixels
    assert Transform.of(run, split.subsets["train"].store).augment == crop


def test_small_images_train_by_default_as_with_the_mild_crop(split, workdir):
    found = {}
    for augment in ("auto", "enlarged_crop", True):
        folder = workdir / str(augment)
        trainer(small_run(augment=augment, image_size=24), folder, split).train_to([1])
        found[augment] = outcome(folder, 1)
    assert found["auto"] == found["enlarged_crop"] != found[True]


@pytest.mark.parametrize(
    ("settings", "augment"),
    [
        ({}, True),
        ({"augment": "auto"}, True),
        ({"datasets": ["mini_to_cub"]}, True),
        ({"store_size": 84}, "auto"),
        ({"datasets": ["cifar_fs"], "augment": "auto"}, "padded_crop"),
        ({"datasets": ["glyphs"]}, "auto"),
        ({"datasets": ["glyphs"], "augment": "resized_crop"}, True),
    ],
)
def test_a_full_size_download_is_known_to_take_the_resized_crop(settings, augment):
    assert {job.run.augment for job in trainings(**settings)} == {augment}


def own_images(**settings):
    if not Path("images").exists():
        write_class_folders(Path("images"))
    return trainings({"datasets": {"own": {"source": "images"}}}, datasets=["own"], **settings)


def test_a_study_that_the_earlier_release_began_keeps_its_crop_in_every_row():
    begin(own_images(augment=True)[0], "0.1.0")
    assert {job.run.augment for job in own_images(seeds=[0, 1])} == {True}
    assert {job.run.augment for job in own_images(seeds=[1])} == {"auto"}


def test_a_run_that_asked_for_the_resized_crop_does_not_change_the_default():
    begin(own_images(augment=True)[0], "0.2.0")
    assert {job.run.augment for job in own_images()} == {"auto"}


def test_runs_begun_with_the_new_default_are_not_given_up_for_an_older_one():
    begin(own_images(augment=True, seeds=[1])[0], "0.1.0")
    begin(first := own_images()[0], "0.2.0")
    assert first.folder in {job.folder for job in own_images(seeds=[0, 1])}


def with_plugin(text):
    Path("mine.py").write_text(text)
    return trainings({"plugins": {"methods": {"mine": "mine.py"}}}, methods=["mine"])[0]


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("scale = 1", "scale = 1  # a comment", True),
        ("A method.", "A better method.", True),
        ('"Mine"', '"Ours"', True),
        ("scale = 1", "\n    scale = (1)", True),
        ("scale = 1", "scale = 1\n    transductive = True", True),
        ("scale = 1", "scale = 2", False),
        ("scale = 1", "scale = len(title)", False),
    ],
)
def test_a_plugin_retrains_only_for_an_edit_that_could_matter(old, new, same):
    begin(first := with_plugin(PLUGIN), "0.2.0")
    edited = with_plugin(PLUGIN.replace(old, new))
    assert (edited.folder == first.folder) == same
    assert edited.run.plugins["method"] == PLUGIN.replace(old, new)


def test_a_second_edit_still_finds_the_runs_trained_after_the_first():
    begin(first := with_plugin(PLUGIN), "0.2.0")
    begin(with_plugin(PLUGIN + "# One.\n"), "0.2.0")
    assert with_plugin(PLUGIN + "# Two.\n").folder == first.folder


@pytest.mark.parametrize(
    ("base", "same"), [("proto_net import ProtoNet", True), ("maml import Maml", False)]
)
def test_mending_an_old_import_keeps_the_runs_unless_they_trained_otherwise(base, same):
    text = f"from metamargin.methods.{base} as Base\nclass Mine(Base): ..."
    old = with_plugin(text)
    old.run.plugins["method"] = text.replace("methods", "models")
    old.folder = f"results/runs/cub/{old.run.name}"
    begin(old, "0.1.0")
    assert (with_plugin(text).folder == old.folder) == same


def test_a_released_folder_finds_its_runs_after_a_comment_in_its_plugins(workdir):
    shutil.copytree(SECOND, workdir, dirs_exist_ok=True)
    for name in ("tiny.py", "nearest.py"):
        Path(name).write_text(Path(name).read_text() + "# A comment.\n")
    planner = Planner({}, [Path("config.yaml")])
    assert all(Path(job.path).exists() for job in planner.jobs(planner.study("stored")))
    (half_trained,) = planner.study("unfinished").trainings
    assert any(Path(half_trained).glob("checkpoint-*"))


def test_a_timm_backbone_is_evaluated_with_its_own_resizing_and_not_trained_again():
    def evaluation(**settings):
        study = {"datasets": ["cub"], "methods": ["proto_net"], "losses": ["cross_entropy"]}
        study |= {"shots": [1], "backbones": ["timm/resnet18.a1_in1k"], **settings}
        return Planner({"studies": {"a": study}}).study("a").evaluations[0]

    assert evaluation().path == evaluation(test_crop="backbone").path
    released = evaluation(augment=True, test_crop=True)
    begin(released.training, "0.1.0")
    now = evaluation()
    assert now.test_crop == "backbone"
    assert now.model == released.model and now.path != released.path
    variants = {"proto_net": {"new": {}, "old": {"test_crop": True}}}
    study = {"datasets": ["cub"], "methods": ["proto_net"], "losses": ["cross_entropy"]}
    study |= {"shots": [1], "backbones": ["timm/resnet18.a1_in1k"], "variants": variants}
    both = Planner({"studies": {"a": study}}).study("a")
    assert [job.path for job in both.evaluations] == [now.path, released.path]
    assert [job.test_crop for job in both.measurements] == ["backbone", None]


def test_the_old_names_stay_when_every_run_of_the_earlier_release_has_been_retrained():
    write_class_folders(Path("images"))
    study = {"datasets": ["own"], "methods": ["proto_net"], "shots": [1], "rhos": [1]}
    config = {"datasets": {"own": {"source": "images"}}, "studies": {"a": study}}
    for job in (old := own_images(augment=True)):
        begin(job, "0.1.0")
    study_file.write(Planner(config).study("a"), Path("results/a/study.json"))
    for job in old:
        set_aside(Path(job.folder))
    assert Planner(config).study("a").trainings.keys() == {job.folder for job in old}
    for job in (*old, *trainings({"datasets": config["datasets"]}, datasets=["own"], seeds=[5])):
        begin(job, "0.2.0")
    assert Planner(config).study("a").trainings.keys() == {job.folder for job in old}


def test_the_names_under_which_most_runs_were_begun_win():
    new = own_images(seeds=[2])[0]
    for job in own_images(augment=True, seeds=[0, 1]):
        begin(job, "0.1.0")
    begin(new, "0.2.0")
    assert {job.run.augment for job in own_images(seeds=[0, 1, 2])} == {True}
