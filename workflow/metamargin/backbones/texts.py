"""The text half of an image–text model, and the features that it gives to class names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from metamargin.backbones._hubs import Transformers, hub_of
from metamargin.backbones.model_types import IMAGE_TEXT_MODELS, no_text_half
from metamargin.catalogue import HF
from metamargin.errors import UserError
from metamargin.storage import tensorfiles

#: How many prompts are embedded at once.
BATCH_PROMPTS = 64


@dataclass(frozen=True)
class Texts:
    """Some classes' text features, and what it takes to compare images with them."""

    classes: Sequence[str]
    #: (way, width): the mean of the prompts' unit features, scaled to length 1 again.
    features: Tensor
    #: (way, width): the mean of the prompts' features as the model gives them.
    raw: Tensor
    #: The model's own factor on the cosine between an image and a text.
    scale: Tensor
    #: Takes a backbone's features to the texts' space, if they are not in it already.
    projection: Tensor | None = None
    #: The sentences in which the names were read.
    prompts: Sequence[str] = ()

    def project(self, features: Tensor) -> Tensor:
        """Return a backbone's features in the texts' space, with length 1."""
        if self.projection is not None:
            features = features @ self.projection.T
        return F.normalize(features, dim=-1)

    def scores(self, projected: Tensor) -> Tensor:
        """Return the zero-shot scores (..., way) of features from `project`."""
        return self.scale * projected @ self.features.T

    def of(self, classes: Sequence[str]) -> Self:
        """Return those of some of the classes, in the order given."""
        places = {name: place for place, name in enumerate(self.classes)}
        rows = [places[name] for name in classes]
        return replace(self, classes=classes, features=self.features[rows], raw=self.raw[rows])

    def to(self, device: torch.device) -> Self:
        """Return them on a device."""
        moved: dict[str, Any] = {key: x.to(device) for key, x in self.tensors().items()}
        return replace(self, **moved)

    def tensors(self) -> dict[str, Tensor]:
        """Return the fields that are tensors."""
        return {key: value for key, value in vars(self).items() if isinstance(value, Tensor)}

    def save(self, path: Path) -> None:
        """Write them to a file."""
        arrays = {key: tensor.numpy(force=True) for key, tensor in self.tensors().items()}
        tensorfiles.save(
            path, "backbone", arrays, {"classes": self.classes, "prompts": self.prompts}
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read what `save` wrote."""
        arrays, record = tensorfiles.load(path, "backbone")
        return cls.from_arrays(record["classes"], arrays, record["prompts"])

    @classmethod
    def from_arrays(
        cls, classes: Sequence[str], arrays: tensorfiles.Arrays, prompts: Sequence[str] = ()
    ) -> Self:
        """Return those whose `tensors` are these arrays."""
        tensors = {key: torch.from_numpy(array) for key, array in arrays.items()}
        return cls(classes, **tensors, prompts=prompts)


def text_half(backbone: str | None) -> Transformers:
    """Return a backbone's hub model, or refuse one that cannot read class names."""
    hub = hub_of(backbone) if backbone and backbone.startswith(HF) else None
    if isinstance(hub, Transformers) and hub.config["model_type"] in IMAGE_TEXT_MODELS:
        return hub
    raise UserError(no_text_half(backbone))


@torch.no_grad()
def embed_names(backbone: str | None, names: Mapping[str, str], prompts: Sequence[str]) -> Texts:
    """Return the text features of classes, given each one's name in words."""
    hub = text_half(backbone)
    model, tokenizer = hub.part("AutoModel").float().eval(), hub.part("AutoTokenizer")
    # SigLIP pools the last position, so it must be padded as in its training. Both saw lower case.
    length = model.config.text_config.max_position_embeddings
    texts = [prompt.replace("{}", name).lower() for name in names.values() for prompt in prompts]
    found = []
    for start in range(0, len(texts), BATCH_PROMPTS):
        tokens = tokenizer(
            texts[start : start + BATCH_PROMPTS],
            padding="max_length",
            max_length=length,
            truncation=True,
            return_tensors="pt",
        )
        found.append(model.get_text_features(**tokens).pooler_output)
    raw = torch.cat(found).unflatten(0, (len(names), len(prompts)))
    features = F.normalize(F.normalize(raw, dim=2).mean(1), dim=1)
    layer = getattr(model, "visual_projection", None)
    projection = None if layer is None else layer.weight.detach().clone()
    scale = model.logit_scale.exp().reshape(())
    return Texts([*names], features, raw.mean(1), scale, projection, prompts)
