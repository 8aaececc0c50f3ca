"""A trained model as a classifier of new images, from a few examples of each class."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from metamargin import kernels
from metamargin.catalogue import PRETRAINED
from metamargin.data.decode import Levels, decode, levels_of
from metamargin.data.loader import to_device, transform_for_evaluation
from metamargin.data.transforms import Transform
from metamargin.errors import UserError
from metamargin.evaluation.scoring import images_per_batch
from metamargin.inference import calibration
from metamargin.inference.images import (
    FileName,
    Named,
    Picture,
    Pictures,
    Support,
    examples_in,
    listed,
    read,
)
from metamargin.inference.opening import MethodSpec, open_model, open_pretrained
from metamargin.models.seeding import seeded
from metamargin.runtime import devices
from metamargin.storage.files import DamagedFile

if TYPE_CHECKING:
    from metamargin.inference.alignment import Alignment

log = logging.getLogger(__name__)

#: Queries scored at once, and pairs of a query and a class for a method that compares maps.
BATCH_IMAGES = 4000
BATCH_PAIRS = 2000
#: Queries in an episode, for a transductive method that was not trained on episodes.
USUAL_QUERIES = 75
#: The side of an image in the picture of its alignment, before it is cropped.
SHOWN_SIDE = 256


@dataclass(frozen=True)
class Prediction:
    """One image's predicted class, and the scores behind it."""

    #: Empty if `unknown` was asked for, and the image is unlike every class.
    label: str
    #: The best class's score minus the second's. Its scale is the method's own.
    margin: float
    scores: dict[str, float]
    #: The chance that the best class is right, if `probabilities` were asked for.
    probability: float | None = None


class Examples(NamedTuple):
    """An embedded support set, sorted by class."""

    names: list[str]
    files: list[str]
    features: Tensor
    #: One-hot.
    labels: Tensor
    levels: Levels | None


class Classifier:
    """A trained model, ready to label new images. `metamargin.load` returns one."""

    def __init__(
        self,
        model: FileName,
        *,
        device: str = "cpu",
        trust_code: bool = False,
        method: MethodSpec | None = None,
        options: Mapping[str, Any] | None = None,
        backbone: str | None = None,
        image_size: int | None = None,
    ) -> None:
        self.path = Path(model).absolute()
        if os.fspath(model).startswith(PRETRAINED) and not self.path.is_file():
            if backbone or image_size:
                raise UserError(f"{model} has its own backbone and image size, so give neither.")
            self.opened = open_pretrained(os.fspath(model), method, options)
        else:
            try:
                self.opened = open_model(
                    Path(model),
                    method,
                    options,
                    backbone=backbone,
                    image_size=image_size,
                    trust_code=trust_code,
                )
            except DamagedFile:
                raise UserError(
                    f"{model} is damaged, or is not a model file. summary.csv names each run's "
                    "`model`."
                ) from None
        #: The `torch.nn.Module` that embeds and scores.
        self.method = self.opened.method
        try:
            self.device = device_of(device)
            self.method.to(self.device)
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"Cannot use the device '{device}' ({error}). Try 'cpu'.") from error
        run = self.opened.run
        self._transform = Transform.of(run)
        usual = USUAL_QUERIES if self.opened.info.head_only else 0
        #: The queries in one of its episodes; 0 for a pre-trained method that has no episodes.
        self._queries = (run.way or 0) * (run.query or 0) or usual

    def predict(
        self,
        support: Support,
        images: Pictures,
        *,
        probabilities: bool = False,
        unknown: bool = False,
    ) -> list[Prediction]:
        """Return a prediction for each image.

        `support` is a folder or archive of class folders, or each class's examples by name.
        `probabilities` and `unknown` are calibrated on it, by leaving out each example in turn.
        """
        classes = examples_in(support)
        if probabilities or unknown:
            _check_two_each(classes)
        if unknown:
            self._check_features("to tell unknown classes by")
        with self._inference():
            examples = self._examples(classes)
            scores, familiarity = self._scores(examples, listed(images))
            chances: list[Any] = [None] * len(scores)
            if probabilities:
                factor = calibration.temperature(*self._left_out(examples))
                chances = (factor * scores).softmax(1).amax(1).tolist()
            known = torch.ones(len(scores), dtype=torch.bool)
            if unknown:
                usual = calibration.left_out(
                    calibration.familiarity, examples.features, examples.labels
                )
                known = familiarity >= calibration.threshold(usual)
        best, second = scores.topk(2).values.T
        return [
            Prediction(
                examples.names[row.argmax()] if known[i] else "",
                float(best[i] - second[i]),
                dict(zip(examples.names, row.tolist(), strict=True)),
                chances[i],
            )
            for i, row in enumerate(scores)
        ]

    def assess(self, support: Support) -> calibration.Assessment:
        """Say how well `predict` will do with this support, by leaving out each example in turn."""
        _check_two_each(classes := examples_in(support))
        with self._inference():
            examples = self._examples(classes)
            flat = examples.features.flatten(1)
            if copies := len(flat) - len(flat.unique(dim=0)):
                log.warning(
                    "Copies among the examples make the accuracy too high: %d. "
                    "`metamargin inspect` lists them.",
                    copies,
                )
            return calibration.assessment(*self._left_out(examples), examples.names, examples.files)

    def embed(self, images: Pictures) -> Tensor:
        """Return the images' features, on the CPU."""
        self._check_features("to give")
        with self._inference():
            return self._embed(*self._named(images)).cpu()

    def preprocess(self, images: Pictures) -> Tensor:
        """Return the images as the network's input, (n, 3, size, size), on the model's device."""
        return self._inputs(*self._named(images))

    def align(self, support: Support, image: Picture) -> "Alignment":
        """Match an image's regions with those of the best example of its predicted class."""
        from metamargin.inference.alignment import Alignment  # which imports Matplotlib

        method: Any = self.method
        if not hasattr(method, "align"):
            raise UserError(
                f"{self.opened.info.title} does not match images region by region, "
                "so it has no alignment to show. SAML has."
            )
        classes, named = examples_in(support), read(image)
        with self._inference():
            embedded = self._examples(classes)
            number = int(self._scores(embedded, [image])[0].argmax())
            label, examples = (
                embedded.names[number],
                embedded.features[embedded.labels[:, number] > 0],
            )
            query, one_class_each = self._embed([named], embedded.levels), torch.eye(len(examples))
            best = int(method.score(examples[None], one_class_each.to(query), query[None]).argmax())
            relations, weights = method.align(query[0], examples[best])
        return Alignment(
            label,
            [self._as_seen(shown, embedded.levels) for shown in (named, classes[label][best])],
            [regions.norm(dim=1).numpy(force=True) for regions in (query[0], examples[best])],
            relations.numpy(force=True),
            (weights * relations).numpy(force=True),
            getattr(method, "span", 1.0),
        )

    @contextmanager
    def _inference(self) -> Iterator[None]:
        self.method.eval()
        with (
            torch.no_grad(),
            devices.room_on_gpu("choose the device 'cpu'"),
            seeded(self.device),
            kernels.convolutions_in(self.method.precision),
        ):
            yield

    def _check_features(self, purpose: str) -> None:
        if self.method.adapts_backbone:
            raise UserError(
                f"{self.opened.info.title} changes its backbone in each episode, so it has no "
                f"features {purpose}. Use another model."
            )

    def _named(self, images: Pictures) -> tuple[list[Named], Levels | None]:
        if not (named := [*map(read, listed(images))]):
            raise UserError("There is no image to embed. Give at least one.")
        return named, self.opened.levels or levels_of(named)

    def _examples(self, classes: Mapping[str, Sequence[Named]]) -> Examples:
        named = [image for own in classes.values() for image in own]
        levels = self.opened.levels or levels_of(named)
        features, counts = self._embed(named, levels), torch.tensor([*map(len, classes.values())])
        labels = F.one_hot(torch.arange(len(classes)).repeat_interleave(counts)).to(features)
        return Examples([*classes], [name for name, _ in named], features, labels, levels)

    def _scores(self, examples: Examples, images: list[Picture]) -> tuple[Tensor, Tensor]:
        """Return the images' scores, and how like a known class each is."""
        scores = torch.empty(len(images), len(examples.names))
        familiarity = torch.empty(len(images))
        levels = examples.levels or levels_of(map(read, images))
        for rows in self._batches(len(images), len(examples.names)):
            queries = self._embed([read(images[row]) for row in rows], levels)
            scores[list(rows)] = self._score(examples.features, examples.labels, queries)
            familiarity[list(rows)] = calibration.familiarity(
                examples.features, examples.labels, queries
            )
        return scores, familiarity

    def _score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        few = self.method.transductive and len(queries) < self._queries
        batch = torch.cat([queries, support]) if few else queries
        scores = self.method.score(support[None], labels, batch[None])[0, : len(queries)].cpu()
        if not scores.isfinite().all():
            raise UserError("The model gives scores that are not finite. Train it again.")
        return scores.float()

    def _left_out(self, examples: Examples) -> tuple[Tensor, Tensor]:
        scores = calibration.left_out(self._score, examples.features, examples.labels)
        return scores, examples.labels.argmax(1).cpu()

    def _as_seen(self, image: Named, levels: Levels | None) -> np.ndarray:
        start, _, end, _ = (self._transform.for_evaluation(1)[0] * SHOWN_SIDE).round().astype(int)
        pixels, _ = decode(image[1], image[0], SHOWN_SIDE, levels or levels_of([image]))
        return pixels[start:end, start:end]

    def _batches(self, count: int, way: int) -> list[range]:
        """Return each batch's rows, interleaved so that sorted files give mixed batches."""
        size = max(1, BATCH_PAIRS // way) if self.method.smallest_map else BATCH_IMAGES
        if self.method.transductive:
            size = 4 * self._queries or size
            warning = (
                "This method scores the images as one batch, so each label depends on the "
                "other images. Fewer than an episode's queries are batched with the support."
            )
            if self.opened.info.assumes_balance:
                warning += " It takes the classes to be equally frequent."
            log.warning(warning)
        number = -(-count // size)
        return [range(first, count, number) for first in range(number)]

    def _embed(self, images: Sequence[Named], levels: Levels | None) -> Tensor:
        size = images_per_batch(self._transform.size, self.device)
        chunks = (images[start : start + size] for start in range(0, len(images), size))
        return torch.cat([self.method.embed(self._inputs(chunk, levels)) for chunk in chunks])

    def _inputs(self, images: Sequence[Named], levels: Levels | None) -> Tensor:
        """Prepare images as evaluation would, by way of the size at which the store held them."""
        decoded = (decode(data, name, self.opened.store_side, levels) for name, data in images)
        pixels, sizes = map(np.stack, zip(*decoded, strict=True))
        return transform_for_evaluation(to_device(pixels, self.device), sizes, self._transform)


def load(
    model: FileName, *, device: str = "cpu", trust_code: bool = False, **how: Any
) -> Classifier:
    """Return a classifier for new images, from a model file, or from "timm/NAME" or "hf/NAME".

    `method` and `options` give it another head. Weights from elsewhere need a `method`, and may
    need a `backbone` and an `image_size`.
    """
    return Classifier(model, device=device, trust_code=trust_code, **how)


def device_of(name: str) -> torch.device:
    """Return the device that "auto", "cpu" or "cuda" stands for."""
    if name == "auto":
        return devices.freest_gpu() if torch.cuda.is_available() else torch.device("cpu")
    device = torch.device(name)
    if device.type not in ("cpu", "cuda"):
        raise UserError(f"The device '{name}' is not supported. Use 'cpu', 'cuda' or 'auto'.")
    return device


def _check_two_each(classes: Mapping[str, Sequence[Named]]) -> None:
    if lone := [name for name, examples in classes.items() if len(examples) < 2]:
        raise UserError(
            f"The support class '{lone[0]}' has one image, and leaving one out takes two. "
            "Add another."
        )
