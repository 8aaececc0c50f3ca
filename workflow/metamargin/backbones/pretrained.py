"""Backbones from timm, which is an optional extra."""

from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from metamargin.catalogue import TIMM
from metamargin.errors import UserError, suggest
from metamargin.kernels.plain_images import IMAGENET_DEVIATION, IMAGENET_MEAN
from metamargin.storage import tensorfiles


class Pretrained(nn.Module):
    """A timm network, with random weights until `load` or a model file gives it others."""

    gain: Tensor
    offset: Tensor

    def __init__(self, name: str, image_size: int, maps: bool) -> None:
        super().__init__()
        settings, self.maps = _settings(name), maps
        # A transformer's position embeddings fit one size alone.
        if settings.fixed_input_size and image_size != input_size(name):
            raise UserError(f"{name} takes {input_size(name)} pixels only. Leave `image_size` out.")
        self.network = _timm().create_model(name.removeprefix(TIMM), num_classes=0)
        # From our normalisation to the network's.
        mean, deviation, own_mean, own_deviation = (
            torch.tensor(values).view(3, 1, 1)
            for values in (IMAGENET_MEAN, IMAGENET_DEVIATION, settings.mean, settings.std)
        )
        self.register_buffer("gain", deviation / own_deviation)
        self.register_buffer("offset", (mean - own_mean) / own_deviation)

    def forward(self, images: Tensor) -> Tensor:
        images = images * self.gain + self.offset
        return self.network.forward_features(images) if self.maps else self.network(images)

    def load(self, path: Path) -> None:
        """Take the weights that `fetch` saved."""
        arrays, _ = tensorfiles.load(path, "backbone")
        self.network.load_state_dict(
            {name: torch.from_numpy(each) for name, each in arrays.items()}
        )


def input_size(name: str) -> int:
    """Return the side of the images that the network was trained on."""
    return _settings(name).input_size[-1]


def fetch(name: str, path: Path) -> None:
    """Copy the weights into the project, so that compute nodes need no network."""
    if path.exists():
        return
    _settings(name)
    try:
        network = _timm().create_model(name.removeprefix(TIMM), pretrained=True, num_classes=0)
    except Exception as error:  # The hub's client fails with errors of many types.
        raise UserError(
            f"Cannot download the weights of {name}: {error}\nRun once with a network, or point "
            "HF_HOME at a Hugging Face cache that holds them."
        ) from error
    arrays = {key: tensor.numpy() for key, tensor in network.state_dict().items()}
    tensorfiles.save(path, "backbone", arrays, {"name": name})


def _settings(name: str) -> Any:
    timm, model = _timm(), name.removeprefix(TIMM)
    try:
        return timm.get_pretrained_cfg(model, allow_unregistered=False)
    except RuntimeError:
        advice = suggest(model, timm.list_pretrained())
        raise UserError(f"backbones: timm has no model '{model}'. {advice}") from None


def _timm() -> ModuleType:
    try:
        import timm
    except ImportError:
        raise UserError("Pretrained backbones need timm: pip install timm") from None
    return timm
