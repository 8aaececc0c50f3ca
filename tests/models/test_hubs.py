"""Models of timm's and transformers', built tiny and with random weights."""

import json
import shutil

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import metamargin
from metamargin.backbones import _hubs, pretrained
from metamargin.errors import UserError
from metamargin.run import model_file
from tests.small import pictures, small_run, trainer

IMAGE = Image.fromarray(pictures("a")[0][:4, :4]).resize((300, 200), Image.Resampling.BICUBIC)
VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VIT |= {"image_size": 64, "patch_size": 16, "initializer_range": 0.2}
SQUARE, CROPPED = {"size": 64}, {"size": {"shortest_edge": 72}, "crop_size": 64}
#: Each architecture's config, its processor, and that one's settings.
ARCHITECTURES = {
    "ViT": (VIT, "ViT", SQUARE),
    "ViTMAE": (VIT, "ViT", SQUARE),
    "IJepa": (VIT, "ViT", SQUARE),
    "MobileViT": (
        {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "image_size": 64},
        "MobileViT",
        CROPPED,
    ),
    "EfficientNet": (
        {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128},
        "EfficientNet",
        SQUARE | {"rescale_offset": True, "rescale_factor": 1 / 127.5},
    ),
    "ConvNext": ({"hidden_sizes": [4] * 4, "depths": [1] * 4}, "ConvNext", {}),
    "Levit": (
        {"hidden_sizes": [16] * 3, "depths": [1] * 3, "key_dim": [4] * 3, "image_size": 64},
        "Levit",
        {"size": {"shortest_edge": 63}, "crop_size": 64},
    ),
}


def saved_model(architecture, folder, **processing):
    import transformers

    config, processor, settings = ARCHITECTURES[architecture]
    config = getattr(transformers, f"{architecture}Config")(**config)
    network = transformers.AutoModel.from_config(config)
    processor = getattr(transformers, f"{processor}ImageProcessor")(**settings | processing)
    # With the usual small weights and no statistics, a deep network forgets its input.
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            module.reset_parameters()
            module.momentum = None
    images = [Image.fromarray(pixels[:4, :4]).resize((64, 64)) for pixels in pictures("b")[:8]]
    with torch.no_grad():
        network.train()(**processor(images, return_tensors="pt"))
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return network.eval(), processor


def assert_near(ours, theirs):
    assert (ours - theirs).norm() < 0.05 * theirs.norm()


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@torch.no_grad()
def test_a_model_of_transformers_gives_the_library_s_features(architecture, tmp_path):
    network, processor = saved_model(architecture, tmp_path)
    model, seen = metamargin.load(f"hf/{tmp_path}"), {}
    backbone = model.method.backbone
    backbone.network.register_forward_pre_hook(
        lambda _, __, given: seen.update(given), with_kwargs=True
    )
    ours = model.embed(IMAGE)
    assert_near(seen["pixel_values"], processor(IMAGE, return_tensors="pt")["pixel_values"])
    network.config.mask_ratio = 0.0
    output = network(seen["pixel_values"])
    if architecture in ("ViT", "ViTMAE"):
        theirs = output.last_hidden_state[:, 0]
    elif architecture == "IJepa":  # as IJepaForImageClassification pools
        theirs = output.last_hidden_state.mean(1)
    else:
        theirs = output.pooler_output
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    backbone.maps, images = True, model.preprocess(IMAGE)
    assert torch.equal(backbone(images), backbone(images))


@pytest.mark.slow
def test_a_model_whose_features_would_not_be_its_own_is_refused(tmp_path, monkeypatch):
    saved_model("MobileViT", tmp_path / "oblong", do_center_crop=False)
    with pytest.raises(UserError, match="does more than resize, crop and normalise"):
        metamargin.load(f"hf/{tmp_path}/oblong")
    saved_model("ViT", tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(torch.nn.LayerNorm, "forward", lambda _, x: x + torch.rand_like(x))
        with pytest.raises(UserError, match="depend on more than an image's pixels"):
            metamargin.load(f"hf/{tmp_path}")
    weights = load_file(tmp_path / "model.safetensors")
    del weights["layernorm.bias"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match=r"lacks weights, such as layernorm\.bias"):
        metamargin.load(f"hf/{tmp_path}")


def saved_timm_model(architecture, folder):
    network = timm.create_model(architecture).eval()
    timm.models._hub.save_for_hf(network, folder, safe_serialization=True)
    return network


@torch.no_grad()
def timm_features(network):
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    return network.forward_head(network.forward_features(transform(IMAGE)[None]), pre_logits=True)


@pytest.mark.parametrize("architecture", ["test_convnext", "test_vit"])
def test_own_weights_and_a_copied_folder_open_with_no_download(architecture, tmp_path):
    theirs = timm_features(saved_timm_model(architecture, tmp_path))
    own = metamargin.load(tmp_path / "model.safetensors", backbone=f"timm/{architecture}")
    assert_near(own.embed(IMAGE), theirs)
    assert_near(metamargin.load(tmp_path).embed(IMAGE), theirs)
    (tmp_path / "config.json").unlink()
    with pytest.raises(UserError, match=r"has no config\.json"):
        metamargin.load(tmp_path)


@pytest.mark.parametrize("library", ["timm", pytest.param("hf", marks=pytest.mark.slow)])
def test_a_fetched_backbone_and_its_models_need_no_hub(library, split, workdir, monkeypatch):
    """A folder stands in for the hub, and forgetting what is known for another process."""
    name, hub = f"{library}/{workdir}/hub", workdir / "hub"
    saved_timm_model("test_vit", hub) if library == "timm" else saved_model("MobileViT", hub)
    expected = metamargin.load(hub).embed(IMAGE)
    run = small_run(backbone=name, native_size=True, frozen=True, test_crop="backbone")
    pretrained.fetch(name, run.pretrained.weights)
    description = json.dumps(pretrained.describe(name))
    shutil.rmtree(hub)

    _hubs.KNOWN.clear()
    trainer(run, workdir, split).train_to([0])
    _hubs.KNOWN.clear()
    assert torch.equal(metamargin.load(name).embed(IMAGE), expected)
    shutil.rmtree("resources")
    _hubs.KNOWN.clear()
    model = metamargin.load(model_file(workdir, 0))
    assert json.dumps(pretrained.describe(name)) == description
    images = model.preprocess(IMAGE)
    _hubs.KNOWN.clear()
    pretrained.restore(json.loads(description))
    rebuilt = pretrained.Pretrained(name, images.shape[-1], maps=False).eval()
    rebuilt.load_state_dict(model.method.backbone.state_dict())
    assert np.allclose(rebuilt(images).detach(), model.embed(IMAGE), atol=1e-5)
