"""`metamargin evaluate`."""

import json
import shutil

import numpy as np
import pytest
import torch

import metamargin
from metamargin.cli import main
from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.splits import Split

OWN = ["--data", "2024", "--configfile", "mine.yaml"]
SHAPE = ["--way", "3", "--shot", "2", "--query", "2", "--episodes", "8"]


def score(capsys, *arguments):
    assert main(["evaluate", *map(str, arguments), "--json", "--device", "cpu"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("method", ["proto_net", "baseline_pp", "maml"])
def test_the_studys_own_settings_give_its_accuracy_exactly(method, summary, capsys):
    row = summary[method]
    options = ["--option", "head_loss=cross_entropy"] if method == "baseline_pp" else []
    found = score(capsys, row["model"], *OWN, *SHAPE, *options)
    assert (found["accuracy"], found["ci95"]) == (float(row["accuracy"]), float(row["ci95"]))
    episodes = metamargin.results("results/mine")["episodes"]
    assert found["accuracies"] == episodes[episodes.method == method].accuracy.tolist()


def test_images_give_the_episodes_of_a_dataset_with_those_test_classes(summary, capsys):
    row = summary["proto_net"]
    found = score(capsys, row["model"], "--data", "images/test", "--episodes", 8)
    assert (found["accuracy"], found["way"], found["classes"]) == (float(row["accuracy"]), 3, 4)
    every = score(
        capsys, row["model"], "--data", "images", "--way", 16, "--episodes", 2, "--seen-classes"
    )
    assert (every["way"], every["classes"]) == (16, 16)


def test_copies_in_a_folder_are_left_out(summary, tmp_path, capsys, caplog):
    model, folder = (
        summary["proto_net"]["model"],
        shutil.copytree("images/test", tmp_path / "twice"),
    )
    images = list(folder.glob("*/*"))
    for image in images:
        shutil.copy(image, image.with_name(f"z{image.name}"))
    plain = score(capsys, model, "--data", "images/test", *SHAPE)
    assert score(capsys, model, "--data", folder, *SHAPE) == plain
    assert f"Left out as copies of other images: {len(images)}." in caplog.text


def test_another_head_scores_the_backbones_features(summary, project, capsys):
    model = metamargin.load(summary["baseline_pp"]["model"])
    split = Split.open(next(project.glob("resources/datasets/2024-*/split.json")))
    features = model.embed(split.subsets["test"].store.images)
    episodes = features[Episodes.draw(split, "test", EpisodeSpec(4, 3, 5), 6).rows]
    distances = torch.cdist(episodes[:, :, 3:].flatten(1, 2), episodes[:, :, :3].mean(2))
    right = distances.argmin(2).numpy() == np.arange(4).repeat(5)
    shape = ["--way", 4, "--shot", 3, "--query", 5, "--episodes", 6]
    found = score(capsys, model.path, *OWN, *shape, "--method", "proto_net")
    assert found["accuracies"] == pytest.approx(100 * right.mean(1))
    assert found["accuracies"] != score(capsys, model.path, *OWN, *shape)["accuracies"]


@pytest.mark.slow
def test_a_plain_state_dict_scores_as_the_model_that_it_came_from(summary, tmp_path, capsys):
    model, file = summary["proto_net"]["model"], tmp_path / "weights.pt"
    torch.save(metamargin.load(model).method.backbone.state_dict(), file)
    data = ["--data", "glyphs", *SHAPE]
    found = score(capsys, file, *data, "--method", "proto_net", "--image-size", 16)
    assert found == score(capsys, model, *data)
    assert main(["evaluate", str(file), *data, "--method", "maml", "--image-size", "16"]) == 1
    assert "MAML has weights of its own" in capsys.readouterr().err
    assert main(["evaluate", str(file), *data]) == 1
    assert "name their method" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("proto_net", "--method relation_net", "RelationNet has weights of its own"),
        ("proto_net", "--method protonet", "Did you mean 'proto_net'?"),
        ("maml", "--method proto_net", "MAML changes its backbone"),
        ("maml", "--way 4", "has 3 outputs, too few for 4 classes"),
        ("proto_net", "--way 5", "way: 5 is more than the 4 of the test classes of 2024"),
        ("proto_net", "--shot 7", "has 8 images, and an episode needs 9"),
        ("proto_net", "--shot 0", "shot: must be a whole number from 1 to 1,000, not 0"),
        ("proto_net", "--episodes 1000000000", "episodes: must be a whole number from 2"),
        ("proto_net", "--way 1000 --query 1000", "the limit is 20,000"),
        ("proto_net", "--way 1000", "episodes: at this way, shot and query, the limit is 250"),
        ("proto_net", "--data glyph", "Did you mean 'glyphs'?"),
        ("proto_net", "--data images/test/class03", "class03"),
        ("proto_net", "--image-size 32", "records its own backbone and image size"),
        ("proto_net", "--option scale", "write KEY=VALUE"),
        ("maml", "--option first_order=true", "can change after training"),
        ("baseline_pp", "--option head_loss=sam", "Did you mean 'same'?"),
    ],
)
def test_bad_input_is_named(method, arguments, message, summary, capsys):
    assert main(["evaluate", summary[method]["model"], *OWN, *arguments.split()]) == 1
    assert message in capsys.readouterr().err


def test_an_unreadable_image_is_named_with_no_word_of_a_config(summary, tmp_path):
    folder = shutil.copytree("images/test", tmp_path / "broken")
    (folder / "class03/0.png").write_text("notes")
    with pytest.raises(metamargin.UserError, match=r"class03/0.png is not an image.*or PNG\.$"):
        metamargin.evaluate(summary["proto_net"]["model"], folder)
