import csv
import io
import json

import numpy as np
import pytest
import torch
from PIL import Image

import metamargin
from metamargin import kernels
from metamargin.catalogue import TRAINED
from metamargin.cli import main
from metamargin.data.episodes import Episodes
from metamargin.data.transforms import Transform
from metamargin.evaluation.scoring import Scorer
from metamargin.inference import fitted
from metamargin.models import saved
from metamargin.run import model_file
from tests.small import CPU, SHAPE, pictures, small_run, trainer


@pytest.fixture(scope="module")
def models(split, tmp_path_factory):
    paths = {}
    for method in TRAINED:
        folder = tmp_path_factory.mktemp(method)
        trainer(small_run(method), folder, split).train_to([2])
        paths[method] = model_file(folder, 2)
    return paths


def save(folder, arrays):
    folder.mkdir(parents=True)
    paths = [folder / f"{number:03d}.png" for number in range(len(arrays))]
    for path, pixels in zip(paths, arrays, strict=True):
        Image.fromarray(pixels).save(path)
    return paths


def examples(*counts):
    return {f"c{i}": [*map(Image.fromarray, pictures(f"c{i}")[:n])] for i, n in enumerate(counts)}


@pytest.mark.parametrize("method", TRAINED)
def test_a_stored_episode_gets_the_evaluations_own_predictions(
    method, models, split, tmp_path, capsys
):
    episodes, images = Episodes.draw(split, "test", SHAPE, 2), split.subsets["test"].store.images
    model, record = saved.load(models[method])
    expected = Scorer(split, episodes, Transform(record["run"]["image_size"]), CPU).scores(model)[1]
    for number, rows in enumerate(episodes.rows[1]):
        save(tmp_path / "support" / str(number), images[rows[: SHAPE.shot]])
    save(tmp_path / "new", images[episodes.rows[1][:, SHAPE.shot :].ravel()])
    arguments = [models[method], "--support", tmp_path / "support", tmp_path / "new", "--json"]
    assert main(["predict", *map(str, arguments), "--device", "cpu"]) == 0
    found = json.loads(capsys.readouterr().out)
    np.testing.assert_allclose(
        [[*row["scores"].values()] for row in found], expected, atol=1e-3, rtol=1e-4
    )
    assert [int(row["label"]) for row in found] == expected.argmax(1).tolist()
    best, second = expected.topk(2).values.T
    np.testing.assert_allclose(
        [row["margin"] for row in found], best - second, atol=2e-3, rtol=1e-3
    )


@pytest.mark.parametrize("method", TRAINED)
def test_one_image_against_uneven_classes_of_any_number(method, models):
    model, image = metamargin.load(models[method]), Image.fromarray(pictures("c1")[7])
    (prediction,) = model.predict(examples(1, 4), image)
    assert prediction.margin == pytest.approx(
        abs(prediction.scores["c0"] - prediction.scores["c1"]), abs=1e-4
    )
    if TRAINED[method].fixed_way:
        with pytest.raises(metamargin.UserError, match="3 outputs, too few for 5 classes"):
            model.predict(examples(1, 2, 3, 1, 2), image)
    else:
        assert len(model.predict(examples(1, 2, 3, 1, 2), image)[0].scores) == 5


def test_many_images_keep_their_order_across_batches(models, monkeypatch):
    model = metamargin.load(models["proto_net"])
    images = [Image.fromarray(pictures(f"c{i % 3}")[5 + i % 2]) for i in range(11)]
    whole = model.predict(examples(4, 4, 4), images)
    monkeypatch.setattr(fitted, "FIRST_BATCH", 2)
    batched = model.predict(examples(4, 4, 4), images)
    assert [found.label for found in batched] == [f"c{i % 3}" for i in range(11)]
    assert [found.margin for found in batched] == pytest.approx(
        [found.margin for found in whole], abs=1e-3
    )
    assert model.predict(examples(1, 1), []) == []


def test_labels_come_out_before_later_images_are_read(models, workdir):
    paths = save(workdir / "new", pictures("c0", count=fitted.FIRST_BATCH + 1))
    stream = metamargin.load(models["proto_net"]).fit(examples(4, 4)).stream("new")
    first = next(stream)
    paths[-1].unlink()
    *_, last = stream
    assert (first.file, first.label) == ("new/000.png", "c0") and "Cannot read" in last.error


@pytest.mark.parametrize("method", ["proto_net", "maml"])
def test_a_cut_photo_costs_only_its_own_label(method, models, workdir, capsys, monkeypatch):
    monkeypatch.setattr(fitted, "EPISODES_TOGETHER", 1)  # MAML's 8 images take two batches
    for name in ("c0", "c1"):
        save(workdir / "support" / name, pictures(name)[:3])
    paths = save(workdir / "new", pictures("c1"))
    paths[2].write_bytes(paths[2].read_bytes()[:200])
    files = [f"new/{path.name}" for path in paths]
    assert main(["predict", str(models[method]), "--support", "support", "new", "--json"]) == 1
    printed = capsys.readouterr()
    rows = json.loads(printed.out)
    assert [row["file"] for row in rows] == files[:2] + files[3:]
    assert [*rows[0]] == ["file", "label", "margin", "scores"]
    assert "new/002.png is a damaged image" in printed.err and "1 of 8 images" in printed.err

    model = metamargin.load(models[method])
    found = model.predict("support", "new")
    assert [prediction.file for prediction in found] == files
    assert [x.label for x in found if not x.error] == [row["label"] for row in rows]
    with pytest.raises(metamargin.UserError, match="damaged image"):
        model.predict("support", paths[2])


def test_deep_images_share_one_scale_whatever_their_batch(models, monkeypatch):
    monkeypatch.setattr(fitted, "FIRST_BATCH", 1)
    grey = pictures("c0")[:2, :, :, 0] // np.array([4, 1], np.uint8)[:, None, None]
    classifier = metamargin.load(models["proto_net"]).fit(examples(2, 2))
    deep = [Image.fromarray(pixels.astype(np.uint16) * 257) for pixels in grey]
    assert classifier.predict(deep) == classifier.predict([*grey])


def test_names_stay_text_in_the_csv(models, workdir, capsys):
    save(workdir / "support" / '=a, "é" & $b', pictures("c0")[:4])
    save(workdir / "support" / "other", pictures("c1")[:4])
    save(workdir / "=new one", pictures("c0")[7:])
    assert main(["predict", str(models["proto_net"]), "--support", "support", "=new one"]) == 0
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert (row["file"], row["label"]) == ("'=new one/000.png", '\'=a, "é" & $b')


@pytest.mark.parametrize(
    ("model", "support", "image", "message"),
    [
        (
            "notes.png",
            "support",
            "support/a/000.png",
            "notes.png is damaged, or is not a model file",
        ),
        ("absent", "support", "support/a/000.png", "There is no file absent"),
        (None, "support", "notes.png", "notes.png is not an image"),
        (None, "support", "absent.png", "no image or folder absent.png"),
        (None, "absent", "support/a/000.png", "absent does not exist"),
        (None, "gappy", "support/a/000.png", "No images in the class folder gappy/c"),
        (None, "one", "support/a/000.png", "needs at least two classes"),
    ],
)
def test_bad_input_is_named(model, support, image, message, models, workdir, capsys):
    for folder in ("support/a", "support/b", "one/a", "gappy/a", "gappy/b"):
        save(workdir / folder, pictures(folder)[:1])
    (workdir / "gappy/c").mkdir()
    (workdir / "notes.png").write_text("notes")
    assert main(["predict", str(model or models["proto_net"]), "--support", support, image]) == 1
    assert message in capsys.readouterr().err


def test_an_image_is_aligned_with_itself_region_by_region(models):
    support = examples(1, 1)
    model, image = metamargin.load(models["saml"]), support["c1"][0]
    found = model.align({"one": [image], "same": [image]}, image)
    assert found.relations.diagonal() == pytest.approx(1, abs=1e-5)
    assert found.attended == pytest.approx(found.relations * np.outer(*found.norms) / 3, abs=1e-5)
    assert found.best_pairs()[0] == (found.norms[0].argmax(),) * 2
    # At 30 pixels the receptive fields are centred 2 pixels either side of the middle.
    assert found.centre(1) == pytest.approx([17 / 30, 13 / 30])
    assert model.align(support, image).label == model.predict(support, image)[0].label


@pytest.mark.parametrize(
    ("method", "image", "output", "message"),
    [
        ("saml", "support/a/000.png", "out.png", None),
        ("proto_net", "support/a/000.png", "out.png", "ProtoNet does not match images region by"),
        ("saml", "support", "out.png", "one image, and there are 2"),
        ("saml", "support/a/000.png", "support/a/000.png", "a .png file to write"),
    ],
)
def test_the_alignment_picture(method, image, output, message, models, workdir, capsys):
    for folder in ("support/a", "support/b"):
        save(workdir / folder, pictures(folder)[:1])
    arguments = [str(models[method]), "--support", "support", image, "--alignment", output]
    assert main(["predict", *arguments]) == (1 if message else 0)
    assert (message or "") in capsys.readouterr().err
    assert (workdir / "out.png").exists() == (message is None)


@pytest.mark.parametrize("device", ["mps", "meta"])
def test_an_unsupported_device_is_refused_by_name(device, models):
    with pytest.raises(metamargin.UserError, match=f"'{device}' is not supported. Use 'cpu'"):
        metamargin.load(models["proto_net"], device=device)


def test_the_python_api_computes_without_tf32(models):
    loaded, seen, convolutions = metamargin.load(models["saml"]), set(), torch.backends.cudnn.conv
    for layer in (loaded.method.backbone, loaded.method.mlp):
        layer.register_forward_hook(lambda *_: seen.add(convolutions.fp32_precision))
    support = examples(2, 2)
    with kernels.convolutions_in("tf32"):  # PyTorch's default
        loaded.predict(support, support["c0"])
        loaded.align(support, support["c0"][0])
        assert seen == {"ieee"} and convolutions.fp32_precision == "tf32"
