"""Pretrained backbones: timm/NAME through timm, and hf/NAME through transformers."""

import math
from contextlib import nullcontext
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from metamargin.backbones._hubs import hub_of, wrong_size
from metamargin.errors import UserError
from metamargin.kernels.plain_images import IMAGENET_DEVIATION, IMAGENET_MEAN
from metamargin.storage import tensorfiles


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


def fetch(name: str, path: Path) -> None:
    """Copy the weights into the project, so that compute nodes need no network."""
    if not path.exists():
        arrays = {key: tensor.numpy() for key, tensor in _downloaded(name).state_dict().items()}
        tensorfiles.save(path, "backbone", arrays, {"name": name})


def _downloaded(name: str) -> nn.Module:
    hub = hub_of(name)
    hub.describe()
    try:
        return hub.download()
    except Exception as error:  # The hub's client fails with errors of many types.
        raise UserError(
            f"Cannot download the weights of {name}: {error}\nRun once with a network, or point "
            "HF_HOME at a Hugging Face cache that holds them."
        ) from error
