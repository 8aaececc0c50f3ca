"""Pretrained backbones with no study, and `metamargin assess`."""

import base64
import csv
import io
import json
import re

import numpy as np
import pytest
import timm
import torch
from PIL import Image

import metamargin
from metamargin.backbones import _hubs, pretrained
from metamargin.cli import main
from metamargin.models import building
from tests.small import pictures, small_run

NAME = "timm/test_resnet.r160_in1k"


@pytest.fixture(autouse=True)
def network(monkeypatch):
    """Random weights stand in for the download."""
    found = timm.create_model("test_resnet", num_classes=0).eval()
    monkeypatch.setattr(_hubs.Timm, "download", lambda self: found)
    monkeypatch.setattr("metamargin.runtime.machine.cores", lambda: 1)
    return found


@pytest.fixture
def known(workdir):
    """Three colours, with one green image among the red."""
    for number, name in enumerate(("red", "green", "blue")):
        (workdir / "known" / name).mkdir(parents=True)
        for i, pixels in enumerate(pictures(name, count=6) // 8):
            pixels[..., 1 if (number, i) == (0, 4) else number] += 200
            Image.fromarray(pixels).save(f"known/{name}/{i}.png")
    return "known"


def test_a_pretrained_backbone_sees_what_timms_own_transform_gives(network):
    image = Image.fromarray(pictures("a")[0]).resize((500, 330), Image.Resampling.BICUBIC)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    model = metamargin.load(NAME)
    backbone = model.method.backbone
    ours = model.preprocess(image)[0] * backbone.gain + backbone.offset
    assert (ours - transform(image)).abs().mean() < 0.01
    torch.testing.assert_close(
        model.embed(image), network(transform(image)[None]), atol=0.01, rtol=0.01
    )


def test_assess_finds_the_mislabelled_image(known, capsys):
    arguments = ["assess", NAME, "--support", known, "--method", "simple_shot", "--device", "cpu"]
    assert main([*arguments, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["low"] < found["accuracy"] == pytest.approx(1700 / 18) and found["high"] < 100
    assert found["classes"]["red"] == {"accuracy": pytest.approx(500 / 6), "images": 6}
    assert found["confusions"] == [{"class": "red", "predicted": "green", "count": 1}]
    assert main(arguments) == 0 and "known/red/4.png looks like green" in capsys.readouterr().out


def test_the_page_shows_the_suspect_and_keeps_names_as_text(known, workdir):
    (workdir / "known/green").rename("known/<b>green")
    arguments = ["assess", NAME, "--support", known, "--method", "simple_shot", "--page"]
    assert main([*arguments, "known/red/0.png"]) == 1 and main([*arguments, "page.html"]) == 0
    page = (workdir / "page.html").read_text("utf-8")
    assert "red taken for &lt;b&gt;green: 1" in page and "<b>green" not in page
    (found,) = re.findall(r'This image</figcaption>\s*<img src="[^,]*,([^"]*)" alt="(.*?)"', page)
    shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(found[0]))))
    assert found[1] == "known/red/4.png" and shown.mean((0, 1)).argmax() == 1


def test_the_flags_add_a_probability_and_leave_a_stranger_unlabelled(known, workdir, capsys):
    (workdir / "known/red/4.png").unlink()
    Image.fromarray(pictures("x")[0]).save("noise.png")

    def predicted(*flags):
        assert (
            main(["predict", NAME, "--support", known, "known/blue/0.png", "noise.png", *flags])
            == 0
        )
        return [*csv.DictReader(io.StringIO(capsys.readouterr().out))]

    assert [[*row] for row in predicted() if row["label"]] == [["file", "label", "margin"]] * 2
    blue, stranger = predicted("--probabilities", "--unknown")
    assert (blue["label"], stranger["label"]) == ("blue", "") and 0.8 < float(
        blue["probability"]
    ) < 1
    with pytest.raises(metamargin.UserError, match="'a' has one image"):
        metamargin.load(NAME).assess({"a": ["noise.png"], "b": ["noise.png"] * 2})


@pytest.mark.parametrize(
    ("name", "size", "shape"),
    [("test_vit.r160_in1k", 64, (64, 4, 4)), ("swin_tiny_patch4_window7_224", 224, (768, 7, 7))],
)
def test_a_transformer_gives_maps_with_the_channels_first(name, size, shape):
    backbone = pretrained.Pretrained(f"timm/{name}", size, maps=True).eval()
    images = torch.randn(1, 3, size, size)
    with torch.no_grad():
        maps, plain = (
            backbone(images),
            backbone.network.forward_features(images * backbone.gain + backbone.offset),
        )
    assert maps.shape[1:] == shape and torch.equal(maps[0, :, -1, -2], plain.flatten(0, -2)[-2])


def test_a_vit_takes_its_weights_at_another_size_and_trains_by_maml(tmp_path, monkeypatch):
    name = "timm/test_vit.r160_in1k"
    source = timm.create_model("test_vit", num_classes=0)
    monkeypatch.setattr(_hubs.Timm, "download", lambda self: source)
    pretrained.fetch(name, tmp_path / "weights")
    small = pretrained.Pretrained(name, 32, maps=False)
    small.load(tmp_path / "weights")
    assert small.network.pos_embed.shape[1] == 5
    assert torch.equal(small.network.blocks[0].mlp.fc1.weight, source.blocks[0].mlp.fc1.weight)
    method = building.build(small_run("maml", backbone=name, image_size=32), 2, "float32")
    method(torch.randn(3, 3, 32, 32), torch.eye(2)).sum().backward()
    assert method.backbone.network.pos_embed.grad.any()


@pytest.mark.slow
def test_a_model_of_transformers_gives_its_own_features(tmp_path):
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 56}
    network = transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).eval()
    processor = transformers.BitImageProcessor(size={"shortest_edge": 64}, crop_size=56)
    for part in (network, processor):
        part.save_pretrained(tmp_path)
    image = Image.fromarray(pictures("a")[0]).resize((300, 200), Image.Resampling.BICUBIC)
    expected = network(**processor(image, return_tensors="pt")).pooler_output
    torch.testing.assert_close(
        metamargin.load(f"hf/{tmp_path}").embed(image), expected, atol=0.03, rtol=0
    )
    assert pretrained.Pretrained(f"hf/{tmp_path}", 56, maps=True)(
        torch.randn(1, 3, 56, 56)
    ).shape == (1, 16, 4, 4)


def test_copies_among_the_examples_count_once(caplog):
    model, noise = metamargin.load(NAME), pictures("a", count=10)
    once = {"a": [*noise[:4]], "b": [*noise[4:8]]}
    twice = {name: images * 2 for name, images in once.items()}
    assert model.assess(twice) == model.assess(once)
    assert "Left out as copies of other images: 8." in caplog.text
    assert model.fit(twice).temperature == model.fit(once).temperature
