from argparse import Namespace
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import metamargin
from metamargin.errors import UserError
from metamargin.models import building, saved
from metamargin.models.weights import load_into
from tests.small import small_run

STRIDED = (
    "from torch import nn\n"
    "def backbone():\n"
    "    return nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8))\n"
)


def built(method="proto_net", seed=0, outputs=3, **changes):
    return building.build(small_run(method, seed=seed, **changes), outputs, "float32").eval()


def assert_same(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)


def prefixed(prefix, module):
    return {prefix + name: each for name, each in module.state_dict().items()}


class Block(nn.Module):
    """Holds its layers twice over, so that a state dict has both of CloserLookFewShot's names."""

    def __init__(self, channels):
        super().__init__()
        self.C, self.BN = nn.Conv2d(channels, 64, 3, padding=1), nn.BatchNorm2d(64)
        self.trunk = nn.Sequential(self.C, self.BN, nn.ReLU(), nn.MaxPool2d(2))
        for each in (self.C.bias, *self.BN.parameters(), self.BN.running_mean, self.BN.running_var):
            nn.init.uniform_(each, 0.5, 1.5)

    def forward(self, maps):
        return self.trunk(maps)


def closer_look(path, depth=4):
    trunk = nn.Sequential(Block(3), *(Block(64) for _ in range(depth - 1)), nn.Flatten()).eval()
    torch.save({"epoch": 399, "state": prefixed("feature.trunk.", trunk)}, path)
    return trunk


@pytest.mark.parametrize(
    "write",
    [
        lambda method, path: saved.save(path, method.state_dict(), {}),
        lambda method, path: save_file(method.state_dict(), path),
        lambda method, path: save_file(method.backbone.state_dict(), path),
        lambda method, path: torch.save(method.state_dict(), path),
        lambda method, path: torch.save({"model": prefixed("module.", method), "epoch": 1}, path),
        lambda method, path: torch.save(
            prefixed("encoder.", method.backbone), path, _use_new_zipfile_serialization=False
        ),
    ],
)
@pytest.mark.parametrize("name", ["weights.pt", "weights.safetensors"])
def test_a_file_is_known_by_its_content(write, name, tmp_path):
    source, target = built(seed=1), built()
    write(source, tmp_path / name)
    assert load_into(target, tmp_path / name) == []
    assert_same(target, source)


def test_closer_look_s_network_gives_the_same_features(tmp_path):
    theirs, ours, images = closer_look(tmp_path / "399.tar"), built(), torch.randn(4, 3, 22, 22)
    load_into(ours, tmp_path / "399.tar")
    with torch.no_grad():
        torch.testing.assert_close(ours.embed(images), theirs(images), atol=1e-4, rtol=1e-4)


def conv4_layers():
    blocks = [Block(channels) for channels in (3, 64, 64, 64)]
    return nn.Sequential(*(layer for block in blocks for layer in block.trunk)).eval()


@pytest.mark.parametrize(
    "name_of",
    [
        lambda index: f"{index}",
        lambda index: f"encoder.{index // 4}.{index % 4}",
        lambda index: f"module.{('conv', 'bn')[index % 4]}{index // 4 + 1}",
    ],
)
@pytest.mark.parametrize("write", [save_file, lambda state, path: torch.save({"net": state}, path)])
def test_a_conv4_of_torch_s_layers_gives_the_same_features(name_of, write, tmp_path):
    theirs, ours, images = conv4_layers(), built(), torch.randn(2, 3, 16, 16)
    state = prefixed("fc.", nn.Linear(64, 7))
    for name, tensor in theirs.state_dict().items():
        index, _, rest = name.partition(".")
        state[f"{name_of(int(index))}.{rest}"] = tensor
    write(state, tmp_path / "weights")
    load_into(ours, tmp_path / "weights")
    with torch.no_grad():
        torch.testing.assert_close(
            ours.embed(images), theirs(images).flatten(1), atol=1e-4, rtol=1e-4
        )


def test_a_head_is_needed_only_if_the_scores_depend_on_it(tmp_path):
    path, images = tmp_path / "399.tar", torch.randn(2, 3, 16, 16)
    theirs = closer_look(path)
    heads = prefixed("classifier.", nn.Linear(64, 200)) | prefixed("head.", nn.Linear(32, 5))
    torch.save({"state": torch.load(path)["state"] | heads}, path)
    for name in ("baseline", "baseline_pp"):
        method = metamargin.load(path, method=name, image_size=16).method
        torch.testing.assert_close(method.embed(images), theirs(images), atol=1e-4, rtol=1e-4)
    with pytest.raises(UserError, match=r"head\.weight, .* with the shape \(5, 64\)"):
        metamargin.load(path, method="maml", image_size=16)


def test_a_head_is_taken_only_if_it_fits(tmp_path):
    source, path = built("baseline_pp", seed=1), tmp_path / "weights"
    torch.save(source.state_dict(), path)
    same, wider, maml = built("baseline_pp"), built("baseline_pp", outputs=4), built("maml")
    assert load_into(same, path) == []
    assert_same(same, source)
    assert load_into(wider, path) == ["direction", "length"]
    assert_same(wider.backbone, source.backbone)
    assert load_into(maml, path) == ["head.weight", "head.bias"]
    assert torch.equal(maml.backbone[3].weight, source.backbone[3].weight)


def test_a_backbone_fits_whether_or_not_the_method_pools_it(tmp_path):
    own = {"backbone": "strided", "plugins": {"backbone": STRIDED}}
    pooled, maps = built(seed=1, **own), built("relation_net", **own)
    torch.save(pooled.state_dict(), tmp_path / "weights")
    load_into(maps, tmp_path / "weights")
    assert_same(maps.backbone, pooled.backbone[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"backbone.2.shift": None}, "It lacks backbone.2.shift"),
        ({"backbone.1.scale": torch.ones(32)}, r"backbone.1.scale is \(32,\), not \(64,\)"),
        ({"backbone.0.bias": torch.ones(64)}, "no place for backbone.0.bias"),
        ({"backbone.0.var": torch.full([64], torch.nan)}, "backbone.0.var is not finite"),
    ],
)
def test_weights_that_do_not_fit_are_refused_by_name(change, message, tmp_path):
    target = built()
    torch.save(built(seed=1).state_dict() | change, tmp_path / "weights")
    with pytest.raises(UserError, match=message):
        load_into(target, tmp_path / "weights")
    assert_same(target, built())


def test_another_network_is_refused(tmp_path):
    path = tmp_path / "weights"
    closer_look(path, depth=6)
    with pytest.raises(UserError, match=r"no place for backbone\.4\.weight"):
        load_into(built(), path)
    torch.save(prefixed("fc.", nn.Linear(2, 2)), path)
    with pytest.raises(UserError, match=r"It lacks 0\.weight.*It has only fc\.weight"):
        load_into(built(), path)
    torch.save(prefixed("student.", built()) | prefixed("teacher.", built()), path)
    with pytest.raises(UserError, match="several such backbones: student"):
        load_into(built(), path)
    torch.save(prefixed("student.", conv4_layers()) | prefixed("teacher.", conv4_layers()), path)
    with pytest.raises(UserError, match="several such backbones: student"):
        load_into(built(), path)


@pytest.mark.parametrize("zipped", [True, False])
def test_objects_beside_the_weights_are_skipped_and_run_no_code(zipped, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    source, target, path = built(seed=1), built(), tmp_path / "weights"
    others = {"args": Namespace(lr=0.1, data=Path("a")), "best": np.float64(1), "hook": Touch()}
    others |= {"log": defaultdict(list, loss=[np.ones(2)])}
    torch.save(
        {"state": source.state_dict(), **others}, path, _use_new_zipfile_serialization=zipped
    )
    load_into(target, path)
    assert_same(target, source)
    torch.save(nn.Linear(2, 2), path, _use_new_zipfile_serialization=zipped)
    with pytest.raises(UserError, match="Save the weights with"):
        load_into(target, path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("write", [save_file, torch.save, lambda x, path: saved.save(path, x, {})])
@pytest.mark.parametrize("kept", [0, 5, 1000, -1000])
def test_a_cut_file_is_named(write, kept, tmp_path):
    path = tmp_path / "cut"
    write(built().state_dict(), path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match=r"cut is .*damaged"):
        load_into(built(), path)
