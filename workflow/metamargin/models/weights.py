"""Fitting the tensors of a weights file into a built method."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import torch
from torch import nn

from metamargin.backbones.conv4 import Conv4
from metamargin.errors import UserError
from metamargin.methods.base import Method
from metamargin.models.seeding import seeded
from metamargin.models.state_dicts import Weights, read

#: What a normalisation keeps, unless it always uses the batch at hand.
STATISTICS = ("mean", "var", "running_mean", "running_var", "num_batches_tracked")
#: What our Conv-4 calls the tensors of a `BatchNorm2d`.
NORM_NAMES = {"weight": "scale", "bias": "shift", "running_mean": "mean", "running_var": "var"}


def load_into(method: Method, path: Path) -> list[str]:
    """Give a method the weights in a file, and return the names of those that it did not get.

    The file is a model of ours, or a state dict of a method or of a backbone. The backbone must
    fit. The method's other weights, its head, are taken only if they all fit: a head may be another
    method's, or have other classes. Those that do not fit are named first. A loss's own weights are
    not taken, and not named.
    """
    given, network = read(path), _network(method.backbone)
    renamed = _as_conv4(given, path) if isinstance(network, Conv4) else {}
    network.load_state_dict(_fitted(renamed or given, network, path), strict=False)
    others = ("backbone.", "criterion.")
    head = {k: v for k, v in method.state_dict().items() if not k.startswith(others)}
    given = {
        re.sub(r"^(module\.|_orig_mod\.)+", "", name): tensor for name, tensor in given.items()
    }
    fitting = [name for name in head if name in given and given[name].shape == head[name].shape]
    if len(fitting) < len(head):
        return sorted(head, key=lambda name: name in fitting)
    method.load_state_dict({name: given[name] for name in head}, strict=False)
    return []


@torch.no_grad()
def scores_depend_on(method: Method, names: Collection[str], image_size: int) -> bool:
    """Return whether changing some weights changes a small episode's scores.

    A classifier that served only in pre-training does not.
    """
    state, results = method.eval().state_dict(), []
    own = {name: state[name].clone() for name in names}
    changed = {
        name: tensor + torch.arange(1, tensor.numel() + 1).view_as(tensor)
        for name, tensor in own.items()
    }
    for values in (changed, own):
        method.load_state_dict(values, strict=False)
        with seeded(torch.device("cpu")):
            features = method.embed(torch.randn(4, 3, image_size, image_size))[None]
            results.append(method.score(features[:, :2], torch.eye(2), features[:, 2:]))
    return not torch.equal(*results)


def _as_conv4(given: Weights, path: Path) -> Weights:
    """Return a Conv-4 of torch's own layers under our names, or nothing if the file has none."""
    weights = {
        name.removesuffix("weight"): given[name] for name in given if name.endswith(".weight")
    }
    convolutions = _series([layer for layer, weight in weights.items() if weight.ndim == 4])
    norms = _series([layer for layer, weight in weights.items() if weight.ndim == 1])
    readings = [
        _renamed(given, convolution_layers, norm_layers)
        for convolution_layers in convolutions
        if len(convolution_layers) >= 4 and weights[convolution_layers[0]].shape[1] == 3
        for norm_layers in norms
        if len(norm_layers) == len(convolution_layers)
    ]
    # A file may hold each layer under two names, as CloserLookFewShot's do.
    if not all(_are_equal(readings[0], other) for other in readings[1:]):
        starts = [layers[0].rstrip(".") for layers in convolutions]
        raise UserError(f"{path} holds several such backbones: {_some(starts)}. Save just one.")
    return readings[0] if readings else {}


def _are_equal(first: Weights, second: Weights) -> bool:
    return first.keys() == second.keys() and all(first[name].equal(second[name]) for name in first)


def _series(layers: list[str]) -> list[list[str]]:
    """Group the layers whose names differ only in their numbers, in the order of those."""
    series = defaultdict(list)
    for layer in sorted(layers, key=lambda name: [*map(int, re.findall(r"\d+", name))]):
        series[re.sub(r"\d+", "#", layer)].append(layer)
    return list(series.values())


def _renamed(given: Weights, convolutions: list[str], norms: list[str]) -> Weights:
    """Name each block's tensors. A convolution's bias only moves the mean that is taken away."""
    renamed: Weights = {}
    for depth, (convolution, norm) in enumerate(zip(convolutions, norms, strict=True)):
        block = {
            ours: given[norm + name] for name, ours in NORM_NAMES.items() if norm + name in given
        }
        if "mean" in block:
            block["mean"] = block["mean"] - given.get(convolution + "bias", 0)
        block = {"weight": given[convolution + "weight"], **block}
        renamed |= {f"backbone.{depth}.{name}": tensor for name, tensor in block.items()}
    return renamed


def _network(backbone: nn.Module) -> nn.Module:
    """Return a backbone without the pooling or the input's scaling that we put around it."""
    layers = list(backbone.children())
    if [type(layer) for layer in layers[1:]] == [nn.AdaptiveAvgPool2d, nn.Flatten]:
        backbone = layers[0] if isinstance(backbone, nn.Sequential) else backbone
    is_ours = type(backbone).__module__.startswith("metamargin.backbones.")
    return getattr(backbone, "network", backbone) if is_ours else backbone


def _fitted(given: Weights, network: nn.Module, path: Path) -> Weights:
    """Return the backbone's tensors by its own names, or say which do not fit."""
    wanted = network.state_dict()
    prefix = _prefix(given, wanted, path)
    found = {k.removeprefix(prefix): v for k, v in given.items() if k.startswith(prefix)}
    # An unknown layer beside the backbone's is a classifier. One among them is another depth,
    # unless timm names it as the classifier.
    classifiers = getattr(network, "pretrained_cfg", {}).get("classifier") or []
    classifiers = [classifiers] if isinstance(classifiers, str) else classifiers
    layers = {name.partition(".")[0] for name in wanted}
    extra = [
        name
        for name in found
        if name not in wanted and name.rpartition(".")[2] not in STATISTICS
        if name.rpartition(".")[0] not in classifiers
        if (layer := name.partition(".")[0]) in layers or layer.isdecimal()
    ]
    missing = [x for x in wanted if x not in found and not x.endswith("num_batches_tracked")]
    found = {name: found[name] for name in wanted if name in found}
    misshapen = [
        f"{prefix}{name} is {tuple(tensor.shape)}, not {tuple(wanted[name].shape)}"
        for name, tensor in found.items()
        if tensor.shape != wanted[name].shape
    ]
    faults = {
        "It lacks": [prefix + name for name in missing],
        "The backbone has no place for": [prefix + name for name in extra],
        "The shape of": misshapen,
        "It has only": [] if found or not wanted else list(given),
    }
    if any(faults.values()):
        sentences = " ".join(f"{words} {_some(names)}." for words, names in faults.items() if names)
        raise UserError(
            f"The weights in {path} do not fit the backbone. {sentences} "
            "Choose the backbone that they were trained with."
        )
    if broken := [prefix + name for name, tensor in found.items() if not tensor.isfinite().all()]:
        raise UserError(f"In {path}, {_some(broken)} is not finite. Use an earlier checkpoint.")
    return found


def _prefix(given: Weights, wanted: Collection[str], path: Path) -> str:
    """Return what a file puts before the backbone's names, such as "module.encoder."."""
    starts = {name[:i] for name in given for i in range(len(name)) if i == 0 or name[i - 1] == "."}
    counts = {start: sum(start + name in given for name in wanted) for start in sorted(starts)}
    most = max(counts.values(), default=0)
    best = [start for start, count in counts.items() if count == most] or [""]
    best = [start for start in best if most and start.startswith("backbone.")] or best
    if len(best) > 1 and most == len(wanted) > 0:
        raise UserError(f"{path} holds several such backbones: {_some(best)}. Save just one.")
    return best[0]


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
