"""A model with its examples' features: all that it takes to label new images."""

import logging
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from metamargin.data.decode import Levels, NeedsLevels, levels_of
from metamargin.errors import UserError
from metamargin.inference import calibration, classifier_file, onnx_file
from metamargin.inference.images import (
    FileName,
    Named,
    Picture,
    Pictures,
    listed,
    progress_bar,
    read,
)
from metamargin.inference.network import Decoded, Network
from metamargin.storage.files import check_suffix

log = logging.getLogger(__name__)

#: Images labelled at once. Each batch fits the head again, so batches double from the first size,
#: which gives labels soon, to the second or the support's.
FIRST_BATCH, LARGEST_BATCH = 16, 256
#: Images that a transductive method gets at once: so many episodes' queries, or else so many.
EPISODES_TOGETHER, IMAGES_TOGETHER = 4, 4000


@dataclass(frozen=True)
class Prediction:
    """One image's predicted class, and the scores behind it."""

    #: Empty if `unknown` was asked for and the image is unlike every class, or after an `error`.
    label: str
    #: The best class's score minus the second's. Its scale is the method's own.
    margin: float
    scores: dict[str, float]
    #: The chance that the best class is right, if `probabilities` were asked for.
    probability: float | None = None
    #: The image's path, if it was given as one.
    file: str | None = None
    #: Why the image could not be read, if so.
    error: str | None = None


class FittedClassifier:
    """Labels images with no need of the examples. `model.fit` returns one.

    A method keeps no state, so what stands for its fitted head is the examples' features.
    """

    def __init__(
        self, network: Network, sizes: dict[str, int], features: Tensor, levels: Levels | None
    ) -> None:
        """`sizes` has each class's number of examples, in the order of their `features`."""
        self.network, self.features, self.levels = network, features.to(network.device), levels
        #: The classes' names.
        self.classes = [*sizes]
        self.sizes = torch.tensor([*sizes.values()])
        #: Each example's class, as a number and one-hot.
        self.targets = torch.arange(len(sizes)).repeat_interleave(self.sizes)
        self.labels = F.one_hot(self.targets, len(sizes)).to(self.features)

    @classmethod
    def open(cls, path: Path, *, device: str, trust_code: bool) -> Self:
        """Return the classifier that `save` wrote."""
        opened, examples = classifier_file.load(path, trust_code=trust_code)
        network = Network(opened, device)
        if opened.method.uses_text:
            network = network.with_texts(opened.method.texts)
        fitted = cls(network, examples.sizes, examples.features, examples.levels)
        if examples.temperature:
            fitted.temperature = examples.temperature
        return fitted

    def save(self, path: FileName) -> None:
        """Write a file that `metamargin.load` opens, with no examples and no connection."""
        sizes = dict(zip(self.classes, self.sizes.tolist(), strict=True))
        examples = classifier_file.Examples(sizes, self.features, self.levels, self._calibrated())
        classifier_file.save(Path(path), self.network.opened, examples)

    def save_onnx(self, path: FileName) -> None:
        """Write an ONNX graph from uint8 images (n, height, width, 3) to their probabilities."""
        check_suffix("save_onnx", Path(path), ".onnx")
        onnx_file.check_exportable(self.network.opened)
        if not (temperature := self._calibrated()):
            log.warning("A class has one example, so the graph's probabilities are not calibrated.")
        metadata: dict[str, object] = {"classes": self.classes}
        if self.levels:
            metadata["levels"] = self.levels
            log.warning(
                "The graph takes 8-bit images. Scale deeper ones yourself, so that %g becomes 0 "
                "and %g becomes 255.",
                *self.levels,
            )
        onnx_file.save(
            Path(path), self.network, self.features, self.labels, temperature or 1, metadata
        )

    def predict(
        self, images: Pictures, *, probabilities: bool = False, unknown: bool = False
    ) -> list[Prediction]:
        """Return a prediction for each image. One that cannot be read has an `error`."""
        predictions = [*self.stream(images, probabilities=probabilities, unknown=unknown)]
        errors = [prediction.error for prediction in predictions if prediction.error]
        if errors and len(errors) == len(predictions):
            raise UserError(errors[0])
        for error in errors:
            log.warning(error)
        return predictions

    def stream(
        self, images: Pictures, *, probabilities: bool = False, unknown: bool = False
    ) -> Iterator[Prediction]:
        """Yield `predict`'s predictions as they are made, and raise nothing for a bad image."""
        pictures, familiarity = listed(images), None
        if unknown:
            self.check_two_each()
            self.network.check_features("to tell unknown classes by")
            familiarity = calibration.Familiarity(self.features, self.labels)
        return self._stream(pictures, self.temperature if probabilities else None, familiarity)

    def score(self, queries: Tensor) -> Tensor:
        """Return the scores (queries, classes) of embedded images."""
        with self.network.inference():
            return self.network.score(self.features, self.labels, queries)

    def left_out_scores(self) -> Tensor:
        """Return each example's scores from a support that lacks it."""
        self.check_two_each()
        with self.network.inference():
            return calibration.left_out(self.network.score, self.features, self.labels)

    @cached_property
    def temperature(self) -> float:
        """The factor on the scores whose softmax gives probabilities."""
        if not len(self.features):  # an image–text model's own scale is all there is to go by
            return 1.0
        return calibration.temperature(self.left_out_scores(), self.targets)

    def check_two_each(self) -> None:
        """Refuse to cross-validate with a class that cannot spare an example."""
        if not len(self.features):
            raise UserError("Class names cannot tell what is unlike them all. Give examples.")
        if self.sizes.min() < 2:
            raise UserError(
                f"The support class '{self.classes[self.sizes.argmin()]}' has one image, and "
                "leaving one out takes two. Add another."
            )

    def _calibrated(self) -> float | None:
        return self.temperature if self.sizes.min() > 1 else None

    def _stream(
        self,
        pictures: Sequence[Picture],
        temperature: float | None,
        familiarity: calibration.Familiarity | None,
    ) -> Iterator[Prediction]:
        decode = self._decoder(pictures)
        waiting: dict[int, Prediction] = {}
        next_row = 0

        def decoded(rows: range) -> Iterator[Decoded]:
            for row in rows:
                bar.update()
                try:
                    yield decode(pictures[row])
                except UserError as error:
                    file = _file(pictures[row])
                    waiting[row] = Prediction("", math.nan, {}, file=file, error=str(error))

        with progress_bar("Labelling", len(pictures)) as bar:
            for rows in self._batches(len(pictures)):
                with self.network.inference():
                    queries = self.network.embed(decoded(rows))
                if readable := [row for row in rows if row not in waiting]:
                    files = [_file(pictures[row]) for row in readable]
                    found = self._predictions(queries, files, temperature, familiarity)
                    waiting.update(zip(readable, found, strict=True))
                if sys.stderr.isatty():
                    bar.clear()  # for the caller to print
                while next_row in waiting:
                    yield waiting.pop(next_row)
                    next_row += 1

    def _predictions(
        self,
        queries: Tensor,
        files: Sequence[str | None],
        temperature: float | None,
        familiarity: calibration.Familiarity | None,
    ) -> Iterator[Prediction]:
        known = familiarity.knows(queries).tolist() if familiarity else [True] * len(queries)
        for scores, is_known, file in zip(self.score(queries), known, files, strict=True):
            best, second = scores.topk(2).values
            yield Prediction(
                self.classes[scores.argmax()] if is_known else "",
                float(best - second),
                dict(zip(self.classes, scores.tolist(), strict=True)),
                float((temperature * scores).softmax(0).max()) if temperature else None,
                file,
            )

    def _decoder(self, pictures: Sequence[Picture]) -> Callable[[Picture], Decoded]:
        """If no example had more than 8 bits, the pictures that have share a scale of their own."""
        own_levels = cache(lambda: levels_of(_all_readable(pictures)))

        def decode(picture: Picture) -> Decoded:
            image = read(picture)
            try:
                return self.network.decode(image, self.levels)
            except NeedsLevels:
                return self.network.decode(image, own_levels())

        return decode

    def _batches(self, count: int) -> Iterator[range]:
        """Yield each batch's rows. A transductive method's interleave, to mix sorted files."""
        if self.network.method.transductive:
            warning = (
                "This method scores the images as one batch, so each label depends on the "
                "other images. Fewer than an episode's queries are batched with the support."
            )
            if self.network.opened.info.assumes_balance:
                warning += " It takes the classes to be equally frequent."
            log.warning(warning)
            size = EPISODES_TOGETHER * self.network.episode_queries or IMAGES_TOGETHER
            batches = math.ceil(count / size)
            yield from (range(first, count, batches) for first in range(batches))
            return
        start, size = 0, FIRST_BATCH
        while start < count:
            yield range(start, min(start + size, count))
            start, size = start + size, min(2 * size, max(LARGEST_BATCH, len(self.features)))


def _file(picture: Picture) -> str | None:
    return os.fspath(picture) if isinstance(picture, str | os.PathLike) else None


def _all_readable(pictures: Sequence[Picture]) -> Iterator[Named]:
    for picture in pictures:
        with suppress(UserError):  # it is reported in its turn
            yield read(picture)
