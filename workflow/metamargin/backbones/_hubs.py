"""What differs between timm's networks and those of transformers. Both are optional extras."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from inspect import signature
from typing import Any, NamedTuple

from torch import Tensor, nn

from metamargin.catalogue import TIMM
from metamargin.errors import UserError, suggest

Weights = dict[str, Tensor]
NO_SCALING = ((0.0, 0.0, 0.0), (1.0, 1.0, 1.0))
#: Pillow's number for it.
BILINEAR = 2


class Description(NamedTuple):
    """How a network's makers prepare an image for it."""

    size: int
    mean: Sequence[float]
    deviation: Sequence[float]
    #: The share of the resized image's shorter side that the central crop takes.
    crop_share: float
    #: Whether resizing makes the image square.
    squash: bool
    bicubic: bool


@dataclass(frozen=True)
class Timm:
    """A model of timm's."""

    name: str

    def describe(self) -> Description:
        """Return its makers' settings for images."""
        own = self._settings()
        resizing = (own.crop_pct, own.crop_mode == "squash", own.interpolation != "bilinear")
        return Description(own.input_size[-1], own.mean, own.std, *resizing)

    def create(self, size: int, **arguments: Any) -> Any:
        """Build it for images of a side. A transformer's position embeddings depend on that."""
        own = self._settings()
        if not own.fixed_input_size or size == own.input_size[-1]:
            return _library("timm").create_model(self.name, num_classes=0, **arguments)
        try:
            return _library("timm").create_model(
                self.name, num_classes=0, img_size=size, **arguments
            )
        except (TypeError, AssertionError, RuntimeError, ZeroDivisionError):
            raise wrong_size(TIMM + self.name, size) from None

    def download(self) -> nn.Module:
        """Build it with its pretrained weights."""
        return self.create(self.describe().size, pretrained=True)

    def resized(self, weights: Weights, size: int) -> Weights:
        """Return pretrained weights as timm adapts them to images of another side."""
        own = self._settings()
        if not own.fixed_input_size or size == own.input_size[-1]:
            return weights
        given = {"state_dict": weights, "custom_load": False}
        return self.create(size, pretrained=True, pretrained_cfg_overlay=given).state_dict()

    def vectors(self, network: Any, images: Tensor) -> Tensor:
        """Return the pooled features."""
        return network(images)

    def maps(self, network: Any, images: Tensor) -> Tensor:
        """Return maps with the channels first, or a transformer's tokens."""
        found = network.forward_features(images)
        if found.ndim == 3:
            return found[:, getattr(network, "num_prefix_tokens", 0) :]
        last = found.ndim == 4 and found.shape[3] == network.num_features != found.shape[1]
        return found.permute(0, 3, 1, 2) if last else found

    def _settings(self) -> Any:
        timm = _library("timm")
        try:
            return timm.get_pretrained_cfg(self.name, allow_unregistered=False)
        except RuntimeError:
            advice = suggest(self.name, timm.list_pretrained())
            raise UserError(f"backbones: timm has no model '{self.name}'. {advice}") from None


@dataclass(frozen=True)
class Transformers:
    """A vision model of transformers'. No code is taken from the hub."""

    name: str

    @cache  # noqa: B019 - `hub_of` keeps each of these alive anyway
    def describe(self) -> Description:
        """Return its image processor's settings."""
        own = self._opened("AutoImageProcessor").to_dict()
        size, crop = own.get("size") or {}, own.get("do_center_crop") and own.get("crop_size")
        resized = size.get("shortest_edge") or size.get("height") or 224
        side = crop["height"] if crop else resized
        mean, deviation = (
            (own["image_mean"], own["image_std"]) if own.get("do_normalize") else NO_SCALING
        )
        share = own.get("crop_pct") or side / resized
        return Description(
            side, mean, deviation, share, "height" in size, own.get("resample") != BILINEAR
        )

    def create(self, size: int) -> nn.Module:
        """Build it with random weights."""
        auto = _library("transformers").AutoModel
        return self._vision(auto.from_config(self._opened("AutoConfig"), trust_remote_code=False))

    def download(self) -> nn.Module:
        """Build it with its pretrained weights."""
        return self._vision(self._opened("AutoModel")).float()

    def resized(self, weights: Weights, size: int) -> Weights:
        """Return the weights. The network adapts its position embeddings as it runs."""
        return weights

    def vectors(self, network: Any, images: Tensor) -> Tensor:
        """Return the pooled features, or else the first token's."""
        output = self._run(network, images)
        if getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        states = output.last_hidden_state
        return states[:, 0] if states.ndim == 3 else states.mean((2, 3))

    def maps(self, network: Any, images: Tensor) -> Tensor:
        """Return maps with the channels first, or a transformer's tokens."""
        return self._run(network, images).last_hidden_state

    def _run(self, network: Any, images: Tensor) -> Any:
        takes = "interpolate_pos_encoding" in signature(network.forward).parameters
        return network(pixel_values=images, **{"interpolate_pos_encoding": True} if takes else {})

    def _vision(self, model: Any) -> nn.Module:
        model = getattr(model, "vision_model", model)
        if "pixel_values" not in signature(model.forward).parameters:
            raise UserError(f"backbones: hf/{self.name} takes no images. Name a vision model.")
        # A classifier's checkpoint has no weights for ViT's dense pooler, which would be random.
        if hasattr(getattr(model, "pooler", None), "dense"):
            model.pooler = None
        return model

    def _opened(self, kind: str) -> Any:
        """The cache is tried first, so that a compute node needs no network."""
        auto = getattr(_library("transformers"), kind)
        for cached in (True, False):
            try:
                return auto.from_pretrained(
                    self.name, local_files_only=cached, trust_remote_code=False
                )
            except Exception as error:  # The hub's client fails with errors of many types.
                reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"backbones: cannot open hf/{self.name}: {reason}\nName a vision model of Hugging "
            "Face's, such as hf/facebook/dinov2-small, and run once with a network."
        )


@cache
def hub_of(name: str) -> Timm | Transformers:
    """Return the model that "timm/NAME" or "hf/NAME" stands for."""
    return (Timm if name.startswith(TIMM) else Transformers)(name.partition("/")[2])


def wrong_size(name: str, size: int) -> UserError:
    """Return the error for a network that cannot take images of a side."""
    own = hub_of(name).describe().size
    return UserError(
        f"{name} cannot take {size} pixels. Leave `image_size` out, for its own {own}."
    )


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise UserError(f"This pretrained backbone needs {name}: pip install {name}") from None
