"""What differs between timm's networks and those of transformers. Both are optional extras.

A model's fields are plain data. They are all that it takes to build its network with no hub.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from metamargin.backbones import _images
from metamargin.backbones._images import Description
from metamargin.catalogue import TIMM
from metamargin.errors import UserError, suggest

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Timm:
    """A model of timm's, by its name or in a folder."""

    name: str
    #: As in timm's config.json: the `architecture`, its `pretrained_cfg` and any `model_args`.
    config: dict[str, Any]

    @classmethod
    def look_up(cls, name: str) -> Self:
        """Read a model's config from its folder, or from timm's own list."""
        timm = _library("timm")
        if Path(name, "config.json").is_file():
            if "pretrained_cfg" not in (config := config_in(Path(name))):
                raise UserError(f"backbones: {name} is not a model of timm's. Write hf/{name}.")
            return cls(name, config)
        try:
            settings = timm.get_pretrained_cfg(name, allow_unregistered=False)
        except RuntimeError:
            advice = suggest(name, timm.list_pretrained())
            raise UserError(f"backbones: timm has no model '{name}'. {advice}") from None
        return cls(name, {"architecture": name, "pretrained_cfg": settings.to_dict()})

    def describe(self) -> Description:
        """Return its makers' settings for images."""
        own = self._settings()
        resizing = (own.crop_pct, own.crop_mode == "squash", own.interpolation != "bilinear")
        return Description(own.input_size[-1], own.mean, own.std, *resizing)

    def create(self, size: int, **arguments: Any) -> Any:
        """Build it for images of a side. A transformer's position embeddings depend on that."""
        create_model, architecture = _library("timm").create_model, self.config["architecture"]
        arguments = self.config.get("model_args", {}) | arguments
        arguments |= {"pretrained_cfg": self._settings(), "num_classes": 0}
        if self._takes(size):
            return create_model(architecture, **arguments)
        try:
            return create_model(architecture, **arguments | {"img_size": size})
        except (TypeError, AssertionError, RuntimeError, ZeroDivisionError):
            raise wrong_size(TIMM + self.name, size) from None

    def download(self) -> nn.Module:
        """Build it with its pretrained weights."""
        in_folder = Path(self.name, "config.json").is_file()
        source = f"local-dir:{Path(self.name).absolute()}" if in_folder else self.name
        return _library("timm").create_model(source, pretrained=True, num_classes=0)

    def check(self, network: nn.Module) -> None:
        """Do nothing: timm's models share one meaning of their settings and of their output."""

    def resized(self, weights: Weights, size: int) -> Weights:
        """Return pretrained weights as timm adapts them to images of another side."""
        if self._takes(size):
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

    def _takes(self, size: int) -> bool:
        own = self._settings()
        return not own.fixed_input_size or size == own.input_size[-1]

    def _settings(self) -> Any:
        return _library("timm").models.PretrainedCfg(**self.config["pretrained_cfg"])


@dataclass(frozen=True)
class Transformers:
    """A vision model of transformers', by its name or in a folder. It runs no code of the hub's."""

    name: str
    #: The hub's commit; None for a folder.
    revision: str | None
    config: dict[str, Any]
    processor: dict[str, Any]
    #: The fields of its `Description`.
    images: dict[str, Any]

    @classmethod
    def look_up(cls, name: str) -> Self:
        """Read a model's config and image processor from its folder, the cache or the hub."""
        config = _opened("AutoConfig", name)
        revision = None if Path(name).exists() else _cached_revision(name)
        processor = _opened("AutoImageProcessor", name, revision=revision)
        settings = json.loads(processor.to_json_string())
        bicubic = settings.get("resample") != Image.Resampling.BILINEAR
        images = _images.measure(_as_function(processor, name), bicubic=bicubic)
        config = json.loads(config.to_json_string(use_diff=False))
        return cls(name, revision, config, settings, images._asdict())

    def describe(self) -> Description:
        """Return what its image processor does."""
        return Description(**self.images)

    def part(self, kind: str, **arguments: Any) -> Any:
        """Open a part of it, such as "AutoTokenizer", at its revision."""
        return _opened(kind, self.name, revision=self.revision, **arguments)

    def create(self, size: int) -> nn.Module:
        """Build it with random weights."""
        library = _library("transformers")
        # The config may come from a stranger's file, and these keys can name code on the hub.
        settings = _without(self.config, "_implementation")
        config = library.CONFIG_MAPPING[settings["model_type"]].from_dict(settings)
        return self._vision(library.AutoModel.from_config(config, trust_remote_code=False))

    def download(self) -> nn.Module:
        """Build it with its pretrained weights."""
        model, loading = self.part("AutoModel", output_loading_info=True)
        network = self._vision(model)
        # Masking is off, and a pooler or a text tower that `_vision` drops may lack weights.
        used = {id(weight) for weight in network.parameters()}
        lacking = [
            name
            for name, weight in model.named_parameters()
            if name in loading["missing_keys"] and id(weight) in used and "mask_token" not in name
        ]
        if lacking:
            raise _unusable(self.name, f"its checkpoint lacks weights, such as {lacking[0]}")
        return network

    @torch.no_grad()
    def check(self, network: Any) -> None:
        """Refuse a network unless our features of a probe image are the library's own."""
        processor = self.part("AutoImageProcessor")
        if not _images.is_true_to(_as_function(processor, self.name), self.describe()):
            raise _unusable(self.name, "its processor does more than resize, crop and normalise")
        inputs = processor(_images.probe(), return_tensors="pt")
        output = network.eval()(**inputs)
        states = getattr(output, "last_hidden_state", None)
        is_pooled = getattr(output, "pooler_output", None) is not None
        if not is_pooled and (states is None or (states.ndim != 3 and _has_class_token(network))):
            raise _unusable(self.name, "its output has no vector for the whole image")
        theirs, ours = _pooled(network, output), self.vectors(network, inputs["pixel_values"])
        if not (ours - theirs).norm() <= 1e-3 * theirs.norm():
            raise _unusable(self.name, "its features depend on more than an image's pixels")

    def resized(self, weights: Weights, size: int) -> Weights:
        """Return the weights. The network adapts its position embeddings as it runs."""
        return weights

    def vectors(self, network: Any, images: Tensor) -> Tensor:
        """Return the pooled features."""
        return _pooled(network, self._run(network, images))

    def maps(self, network: Any, images: Tensor) -> Tensor:
        """Return maps with the channels first, or a transformer's tokens."""
        return self._run(network, images).last_hidden_state

    def _run(self, network: Any, images: Tensor) -> Any:
        arguments: dict[str, Any] = {}
        if "interpolate_pos_encoding" in signature(network.forward).parameters:
            arguments["interpolate_pos_encoding"] = True
        if self.config["model_type"] == "vit_mae":  # it sorts its patches by this noise
            patches = (images.shape[-1] // self.config["patch_size"]) ** 2
            arguments["noise"] = torch.arange(patches, device=images.device).repeat(len(images), 1)
        return network(pixel_values=images, **arguments)

    def _vision(self, model: Any) -> nn.Module:
        model = getattr(model, "vision_model", model)
        if "pixel_values" not in signature(model.forward).parameters:
            raise _unusable(self.name, "it takes no images")
        # A classifier's checkpoint has no weights for ViT's dense pooler, which would be random.
        if hasattr(getattr(model, "pooler", None), "dense"):
            model.pooler = None
        if self.config["model_type"] == "vit_mae":
            model.config.mask_ratio = 0.0
        return model.float()


Hub = Timm | Transformers
#: The model that each "timm/NAME" or "hf/NAME" stands for in this process.
KNOWN: dict[str, Hub] = {}


def kind_of(name: str) -> type[Hub]:
    """Return the class of "timm/NAME" or "hf/NAME"."""
    return Timm if name.startswith(TIMM) else Transformers


def hub_of(name: str) -> Hub:
    """Return the model that "timm/NAME" or "hf/NAME" stands for."""
    if name not in KNOWN:
        KNOWN[name] = kind_of(name).look_up(name.partition("/")[2])
    return KNOWN[name]


def config_in(folder: Path) -> dict[str, Any]:
    """Return the config of a hub's model that was copied into a folder."""
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        raise UserError(
            f"{folder} has no config.json that can be read. Copy all of the model's files there, "
            "or give its weights file and name its backbone."
        ) from None


def wrong_size(name: str, size: int) -> UserError:
    """Return the error for a network that cannot take images of a side."""
    own = hub_of(name).describe().size
    return UserError(
        f"{name} cannot take {size} pixels. Leave `image_size` out, for its own {own}."
    )


def _pooled(network: nn.Module, output: Any) -> Tensor:
    """Return the network's pooled output, or its class token, or the mean over regions."""
    if getattr(output, "pooler_output", None) is not None:
        return output.pooler_output.flatten(1)
    states = output.last_hidden_state
    if states.ndim == 3:
        return states[:, 0] if _has_class_token(network) else states.mean(1)
    return states.mean((2, 3))


def _has_class_token(network: nn.Module) -> bool:
    endings = ("cls_token", "class_token", "class_embedding")
    return any(name.endswith(endings) for name, _ in network.named_parameters())


def _as_function(processor: Any, name: str) -> _images.Processor:
    def process(image: Image.Image) -> np.ndarray:
        try:
            pixels = processor(image, return_tensors="pt")["pixel_values"]
        except (KeyError, TypeError, ValueError):
            pixels = torch.empty(0)
        if pixels.ndim != 4 or pixels.shape[:2] != (1, 3):
            raise _unusable(name, "its processor does not give one RGB image")
        return pixels[0].float().numpy()

    return process


def _without(settings: Mapping[str, Any], word: str) -> dict[str, Any]:
    """Return nested settings without the keys that hold a word."""
    return {
        key: _without(value, word) if isinstance(value, Mapping) else value
        for key, value in settings.items()
        if word not in key
    }


def _unusable(name: str, reason: str) -> UserError:
    return UserError(
        f"backbones: hf/{name} cannot be a backbone, since {reason}. Choose another, such as "
        "hf/facebook/dinov2-small, or wrap it in a backbone plug-in."
    )


def _opened(kind: str, name: str, **arguments: Any) -> Any:
    """Open a part of a model of transformers'. The cache is tried before the hub."""
    auto = getattr(_library("transformers"), kind)
    for cached in (True, False):
        try:
            return auto.from_pretrained(
                name, local_files_only=cached, trust_remote_code=False, **arguments
            )
        except Exception as error:  # The hub's client fails with errors of many types.
            reason = str(error).strip().partition("\n")[0]
    raise UserError(
        f"backbones: cannot open hf/{name}: {reason}\nName a vision model of Hugging Face's, such "
        "as hf/facebook/dinov2-small, and run once with an internet connection."
    )


def _cached_revision(name: str) -> str | None:
    """Return the commit that a model's config came from, which names its folder in the cache."""
    path = _library("huggingface_hub").try_to_load_from_cache(name, "config.json")
    return Path(path).parent.name if isinstance(path, str) else None


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise UserError(f"This pretrained backbone needs {name}: pip install {name}") from None
