"""A trained model as a classifier of new images, from a few examples of each class."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor

from metamargin import kernels
from metamargin.data.decode import ImageData, decode, rgb
from metamargin.data.loader import to_device, transform_for_evaluation
from metamargin.data.sources.source import Source
from metamargin.data.transforms import Transform
from metamargin.errors import UserError
from metamargin.evaluation.scoring import images_per_batch
from metamargin.models import saved
from metamargin.models.seeding import seeded
from metamargin.run import Run
from metamargin.runtime import devices
from metamargin.storage.files import DamagedFile

if TYPE_CHECKING:
    from metamargin.inference.alignment import Alignment

log = logging.getLogger(__name__)

FileName = str | os.PathLike[str]
Picture = FileName | Image.Image
#: An image's name, for messages, and its content.
Named = tuple[str, ImageData]

#: Queries scored at once, and pairs of a query and a class for a method that compares maps.
BATCH_IMAGES = 4000
BATCH_PAIRS = 2000
#: Of an image in a picture of its alignment, before it is cropped.
SHOWN_SIDE = 256


@dataclass(frozen=True)
class Prediction:
    """One image's predicted class, and the scores behind it."""

    label: str
    #: The best class's score less the second's. Its scale is the method's own.
    margin: float
    scores: dict[str, float]


class Classifier:
    """A trained model, ready to label new images. `metamargin.load` returns one."""

    def __init__(self, model: FileName, *, device: str = "cpu", trust_code: bool = False) -> None:
        if not Path(model).is_file():
            raise UserError(f"There is no file {model}. summary.csv names each run's `model`.")
        try:
            self._method, record = saved.load(Path(model), trust_code=trust_code)
        except DamagedFile:
            raise UserError(
                f"{model} is damaged, or is not a model file. summary.csv names each run's `model`."
            ) from None
        try:
            self._device, self._run = _device_named(device), record["run"]
            self._method.to(self._device)
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"Cannot use the device '{device}' ({error}). Try 'cpu'.") from error
        self._side, self._transform = record["store_side"], Transform.of(Run(**self._run))
        #: In an episode of its training; 0 if the method pre-trains.
        self._queries = (self._run["way"] or 0) * (self._run["query"] or 0)

    @torch.no_grad()
    @devices.room_on_gpu("choose the device 'cpu'")
    def predict(
        self,
        support: FileName | Mapping[str, Iterable[Picture]],
        images: Picture | Iterable[Picture],
    ) -> list[Prediction]:
        """Return a prediction for each image.

        `support` is a folder or archive of class folders, or each class's examples by name.
        """
        with seeded(self._device):
            return self._predict(_examples(support), _listed(images))

    def _predict(self, classes: dict[str, list[Named]], images: list[Picture]) -> list[Prediction]:
        names = list(classes)
        examples = self._embed([each for name in names for each in classes[name]])
        counts = [len(classes[name]) for name in names]
        labels = F.one_hot(torch.arange(len(names)).repeat_interleave(torch.tensor(counts)))
        labels = labels.to(examples)
        scores = torch.empty(len(images), len(names))
        for rows in self._batches(len(images), len(names)):
            queries = self._embed([_read(images[row]) for row in rows])
            if self._method.transductive and len(rows) < self._queries:
                queries = torch.cat([queries, examples])
            with kernels.convolutions_in(self._method.precision):
                found = self._method.score(examples[None], labels, queries[None])
            scores[list(rows)] = found[0, : len(rows)].cpu()
        if not scores.isfinite().all():
            raise UserError("The model gives scores that are not finite. Train it again.")
        best, second = scores.topk(2).values.T
        return [
            Prediction(names[row.argmax()], margin, dict(zip(names, row.tolist(), strict=True)))
            for row, margin in zip(scores, (best - second).tolist(), strict=True)
        ]

    @torch.no_grad()
    @devices.room_on_gpu("choose the device 'cpu'")
    def align(
        self, support: FileName | Mapping[str, Iterable[Picture]], image: Picture
    ) -> "Alignment":
        """Match an image's regions with those of the best example of its predicted class."""
        from metamargin.inference.alignment import (
            Alignment,  # matplotlib would slow every prediction
        )

        method: Any = self._method
        if not hasattr(method, "align"):
            raise UserError(
                f"{Run(**self._run).info.title} does not match images region by region, "
                "so it has no alignment to show. SAML has."
            )
        classes, named = _examples(support), _read(image)
        label = self._predict(classes, [image])[0].label
        query, examples = self._embed([named]), self._embed(classes[label])
        each_alone = torch.eye(len(examples)).to(examples)
        with kernels.convolutions_in(method.precision):
            best = int(method.score(examples[None], each_alone, query[None]).argmax())
            relations, weights = method.align(query[0], examples[best])
        return Alignment(
            label,
            [self._as_seen(each) for each in (named, classes[label][best])],
            [each.norm(dim=1).numpy(force=True) for each in (query[0], examples[best])],
            relations.numpy(force=True),
            (weights * relations).numpy(force=True),
            getattr(method, "span", 1.0),
        )

    def _as_seen(self, image: Named) -> np.ndarray:
        start, _, end, _ = (self._transform.for_evaluation(1)[0] * SHOWN_SIDE).round().astype(int)
        return decode(image[1], image[0], SHOWN_SIDE)[0][start:end, start:end]

    def _batches(self, count: int, way: int) -> list[range]:
        """Interleaved, so that files sorted by class do not give a batch of one class."""
        size = max(1, BATCH_PAIRS // way) if self._method.smallest_map else BATCH_IMAGES
        if self._method.transductive:
            size = 4 * self._queries or size
            log.warning(
                "This method scores the images as one batch, so each label depends on the "
                "other images. Fewer than an episode's queries are batched with the support."
            )
        number = -(-count // size)
        return [range(first, count, number) for first in range(number)]

    def _embed(self, images: Sequence[Named]) -> Tensor:
        """Exactly as evaluation would, through the size at which the model's store held them."""
        size = images_per_batch(self._transform.size, self._device)
        features = []
        for start in range(0, len(images), size):
            chunk = images[start : start + size]
            pixels = np.stack([decode(data, name, self._side)[0] for name, data in chunk])
            inputs = transform_for_evaluation(to_device(pixels, self._device), self._transform)
            with kernels.convolutions_in(self._method.precision):
                features.append(self._method.embed(inputs))
        return torch.cat(features)


def _device_named(name: str) -> torch.device:
    if name == "auto":
        return devices.freest_gpu() if torch.cuda.is_available() else torch.device("cpu")
    device = torch.device(name)
    if device.type not in ("cpu", "cuda"):
        raise UserError(f"The device '{name}' is not supported. Use 'cpu', 'cuda' or 'auto'.")
    return device


def _examples(support: FileName | Mapping[str, Iterable[Picture]]) -> dict[str, list[Named]]:
    if isinstance(support, Mapping):
        classes = {name: [*map(_read, _listed(pictures))] for name, pictures in support.items()}
    else:
        classes = {}
        for each in sorted(_stored(Path(support))):
            classes.setdefault(each[0], []).append(each[2:])
    for name in classes:
        if not classes[name]:
            raise UserError(f"The support class '{name}' has no image. Add one, or remove it.")
    if len(classes) < 2:
        raise UserError(f"The support needs at least two classes, and has {len(classes)}.")
    return classes


def _stored(path: Path) -> Iterator[tuple[str, str, str, ImageData]]:
    source = Source([path])
    source.refuse_empty_classes()
    for example in source.examples():
        yield example.label, example.name, example.where, example.data


def _listed(pictures: Picture | Iterable[Picture]) -> list[Picture]:
    return [pictures] if isinstance(pictures, str | os.PathLike | Image.Image) else list(pictures)


def _read(picture: Picture) -> Named:
    if isinstance(picture, Image.Image):
        return "An image", np.asarray(rgb(ImageOps.exif_transpose(picture)))
    if not isinstance(picture, str | os.PathLike):
        kind = type(picture).__name__
        raise UserError(f"An image is a path or a PIL image, not {kind}. See PIL.Image.fromarray.")
    try:
        return os.fspath(picture), Path(picture).read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {picture}: {error.strerror}.") from error
