"""Pretrained backbones: timm/NAME through timm, and hf/NAME through transformers."""

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from metamargin.backbones._hubs import KNOWN, config_in, hub_of, kind_of, wrong_size
from metamargin.catalogue import TIMM
from metamargin.errors import UserError
from metamargin.kernels.plain_images import IMAGENET_DEVIATION, IMAGENET_MEAN
from metamargin.run import PretrainedWeights
from metamargin.storage import tensorfiles
from metamargin.storage.integrity import record_in


class Pretrained(nn.Module):
    """A hub's network. Unless it is to `download` them, its weights are random until loaded."""

    gain: Tensor
    offset: Tensor

    def __init__(
        self, name: str, image_size: int, maps: bool, *, twice: bool = False, download: bool = False
    ) -> None:
        """`twice` is for a method that takes second derivatives, which fused attention lacks."""
        super().__init__()
        self.name, self.hub, self.maps, self.twice = name, hub_of(name), maps, twice
        self.image_size, described = image_size, self.hub.describe()
        self.bgr = described.bgr
        self.network = _downloaded(name) if download else self.hub.create(image_size)
        # From our normalisation to the network's.
        mean, deviation, own_mean, own_deviation = (
            torch.tensor(values).view(3, 1, 1)
            for values in (IMAGENET_MEAN, IMAGENET_DEVIATION, described.mean, described.deviation)
        )
        self.register_buffer("gain", deviation / own_deviation)
        self.register_buffer("offset", (mean - own_mean) / own_deviation)
        if image_size != described.size:
            try:
                with torch.no_grad():
                    self.eval()(torch.zeros(1, 3, image_size, image_size))
            except (AssertionError, RuntimeError, ValueError):
                raise wrong_size(name, image_size) from None

    def forward(self, images: Tensor) -> Tensor:
        images = images * self.gain + self.offset
        if self.bgr:
            images = images.flip(1)
        with sdpa_kernel(SDPBackend.MATH) if self.twice else nullcontext():
            if not self.maps:
                return self.hub.vectors(self.network, images)
            maps = self.hub.maps(self.network, images)
        if maps.ndim == 3:  # a transformer's tokens, whose patches come last
            side = math.isqrt(maps.shape[1])
            maps = maps[:, -side * side :].mT.unflatten(2, (side, side))
        return maps

    def load(self, path: Path) -> None:
        """Take the weights that `fetch` saved."""
        arrays, _ = tensorfiles.load(path, "backbone")
        weights = {name: torch.from_numpy(array) for name, array in arrays.items()}
        self.network.load_state_dict(self.hub.resized(weights, self.image_size))


def input_size(name: str) -> int:
    """Return the side of the images that the network was trained on."""
    return hub_of(name).describe().size


def describe(name: str) -> dict[str, Any]:
    """Return, as data for JSON, all that `restore` needs: a backbone's config and preprocessing."""
    return asdict(hub_of(name)) | {"name": name}


def restore(description: Mapping[str, Any]) -> None:
    """Have this process build a backbone, and prepare its images, from what `describe` returned."""
    name = description["name"]
    KNOWN[name] = kind_of(name)(**{**description, "name": name.partition("/")[2]})


def restore_fetched(name: str) -> bool:
    """Restore a backbone from the project's copy, and return whether that describes it."""
    record = record_in(PretrainedWeights(name).weights, "backbone") or {}
    if "description" in record:
        restore(record["description"])
    return "description" in record


def fetch(name: str, path: Path) -> None:
    """Copy the weights and their description into the project, so that jobs need no hub."""
    if not path.exists():
        KNOWN.pop(name, None)
        arrays = {key: tensor.numpy() for key, tensor in _downloaded(name).state_dict().items()}
        tensorfiles.save(path, "backbone", arrays, {"name": name, "description": describe(name)})


def with_weights(name: str) -> Callable[[bool], Pretrained]:
    """Return what builds a backbone at its own size, with its weights, given if maps are needed.

    A hub's model is taken from the project's copy, if there is one. A folder is read as it is now.
    """
    if Path(name.partition("/")[2]).is_dir() or not restore_fetched(name):
        KNOWN.pop(name, None)
        return partial(Pretrained, name, input_size(name), download=True)

    def from_copy(maps: bool) -> Pretrained:
        backbone = Pretrained(name, input_size(name), maps)
        backbone.load(PretrainedWeights(name).weights)
        return backbone

    return from_copy


def name_of_folder(folder: Path) -> str:
    """Return "timm/FOLDER" or "hf/FOLDER" for a hub's model that was copied into a folder."""
    library = TIMM if "pretrained_cfg" in config_in(folder) else "hf/"
    return f"{library}{folder.absolute()}"


def _downloaded(name: str) -> nn.Module:
    hub = hub_of(name)
    try:
        network = hub.download()
    except UserError:
        raise
    except Exception as error:  # The hub's client fails with errors of many types.
        raise UserError(
            f"Cannot get the weights of {name}: {error}\nRun once with an internet connection, or "
            "copy all of the model's files into a folder and name that."
        ) from error
    hub.check(network)
    return network
