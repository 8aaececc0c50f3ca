"""Reading a weights file into a built method. A file is known by its content, and runs no code."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from metamargin.errors import UserError
from metamargin.methods.base import Method
from metamargin.storage import tensorfiles

Weights = dict[str, Tensor]

#: The keys under which training scripts put a state dict, beside the epoch and the optimiser.
WRAPPERS = ("state", "state_dict", "model_state_dict", "model_sd", "model", "params")
#: What a normalisation keeps, unless it always uses the batch at hand.
STATISTICS = ("mean", "var", "running_mean", "running_var", "num_batches_tracked")
#: A tensor of a block of CloserLookFewShot's Conv-4, which saves each under two names.
CLOSER_LOOK = re.compile(r"(?:module\.)?feature\.trunk\.(\d+)\.(C|BN|trunk\.[01])\.(\w+)")
CLOSER_LOOK_NAMES = {
    ("C", "weight"): "weight",
    ("BN", "weight"): "scale",
    ("BN", "bias"): "shift",
    ("BN", "running_mean"): "mean",
    ("BN", "running_var"): "var",
}


def load_into(method: Method, path: Path) -> list[str]:
    """Give a method the weights in a file, and return the names of those that it did not get.

    The file is a model of ours, a state dict of a method or of a backbone (safetensors or torch),
    or CloserLookFewShot's Conv-4. The backbone must fit. The method's other weights, its head, are
    taken only if they all fit: a head may be another method's, or have other classes. A
    loss's own weights are not taken, and not named.
    """
    given = _read(path)
    network = _network(method.backbone)
    network.load_state_dict(_fitted(given, network.state_dict(), path), strict=False)
    others = ("backbone.", "criterion.")
    head = {k: v for k, v in method.state_dict().items() if not k.startswith(others)}
    given = {
        re.sub(r"^(module\.|_orig_mod\.)+", "", name): tensor for name, tensor in given.items()
    }
    if any(name not in given or given[name].shape != tensor.shape for name, tensor in head.items()):
        return list(head)
    method.load_state_dict({name: given[name] for name in head}, strict=False)
    return []


def _read(path: Path) -> Weights:
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"
    except OSError as error:
        raise UserError(f"Cannot read the weights file {path}: {error.strerror}.") from error
    weights = _read_safetensors(path) if is_safetensors else _read_torch(path)
    return _from_closer_look(weights)


def _read_safetensors(path: Path) -> Weights:
    try:
        with safe_open(path, "pt") as file:
            if not {"record", "crc32"} <= set(file.metadata() or {}):
                return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise UserError(f"{path} is cut off or damaged ({error}). Copy it again.") from error
    arrays, _ = tensorfiles.load(path, "model")
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _read_torch(path: Path) -> Weights:
    advice = "Save the weights with `torch.save(model.state_dict(), FILE)`."
    try:
        with path.open("rb") as file:  # given a path, torch would go by its suffix
            content = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # the unpickler can raise anything on what is no pickle
        raise UserError(
            f"{path} is damaged, is no weights file, or holds Python objects, which could run "
            f"code and are never loaded. {advice}"
        ) from error
    if isinstance(content, Mapping):
        inner = (content[key] for key in WRAPPERS if isinstance(content.get(key), Mapping))
        content = next(inner, content)
        if found := {str(k): v for k, v in content.items() if isinstance(v, Tensor)}:
            return found
    raise UserError(f"{path} holds no state dict. {advice}")


def _from_closer_look(weights: Weights) -> Weights:
    """Rename that code's Conv-4. A convolution's bias only moves the mean that is taken away."""
    parts = {m.groups(): weights[name] for name in weights if (m := CLOSER_LOOK.fullmatch(name))}
    renamed = {}
    for (block, layer, name), tensor in parts.items():
        if ours := CLOSER_LOOK_NAMES.get((layer, name)):
            bias = parts.get((block, "C", "bias"), 0) if ours == "mean" else 0
            renamed[f"backbone.{block}.{ours}"] = tensor - bias
    return renamed or weights


def _network(backbone: nn.Module) -> nn.Module:
    """Return a backbone without the pooling or the input's scaling that we put around it."""
    layers = list(backbone.children())
    if [type(layer) for layer in layers[1:]] == [nn.AdaptiveAvgPool2d, nn.Flatten]:
        backbone = layers[0] if isinstance(backbone, nn.Sequential) else backbone
    is_ours = type(backbone).__module__.startswith("metamargin.backbones.")
    return getattr(backbone, "network", backbone) if is_ours else backbone


def _fitted(given: Weights, wanted: Mapping[str, Tensor], path: Path) -> Weights:
    """Return the backbone's tensors by its own names, or say which do not fit."""
    prefix = _prefix(given, wanted, path)
    found = {k.removeprefix(prefix): v for k, v in given.items() if k.startswith(prefix)}
    # An unknown layer beside the backbone's is a classifier. One among them is another depth.
    layers = {name.partition(".")[0] for name in wanted}
    extra = [
        name
        for name in found
        if name not in wanted and name.rpartition(".")[2] not in STATISTICS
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
