"""What a run sees at each step. It is a function of the seed and the step, and of nothing else."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from metamargin.data.episodes import EpisodeSpec
from metamargin.data.loader import ImageLoader, all_to_device, apply_transform, to_device
from metamargin.data.splits import ClassSubset
from metamargin.data.transforms import Transform
from metamargin.errors import UserError
from metamargin.methods.base import Method
from metamargin.run import Run
from metamargin.training import own_transform

# Independent streams of random numbers, so that switching augmentation off changes no episode.
ROWS, CROPS, TORCH, OWN_TRANSFORM = range(4)
#: Steps that are drawn at once.
BLOCK = 25


class Batch(NamedTuple):
    """One update's data. The first axis runs over its episodes, whose losses are summed.

    A batch of ordinary classification counts as one episode. After a user's transform, `pixels`
    are the network's input already, and not bytes.
    """

    pixels: Tensor
    crops: Tensor
    labels: Tensor


class _Drawn(NamedTuple):
    """A batch without its pixels, which are too large to be held ahead."""

    rows: np.ndarray
    #: Of those rows, in the loader.
    positions: Tensor
    crops: Tensor
    labels: Tensor


class BatchSampler(ABC):
    """Draws each step's batch."""

    #: The classes told apart at each step.
    outputs: int
    #: Steps in one unit of the budget.
    steps_per_unit: int
    #: Steps from one point of the learning curve to the next.
    period: int
    #: One-hot, where a step has episodes.
    support_labels: Tensor | None = None
    #: Of the network's input.
    dtype = torch.float32

    def __init__(self, run: Run, subset: ClassSubset, device: torch.device) -> None:
        self.run, self.subset, self.device = run, subset, device
        self.transform = Transform.of(run, subset.store)
        self.loader = ImageLoader(subset.store, subset.rows, device)
        self._ahead: dict[int, _Drawn] = {}

    def batch(self, step: int) -> Batch:
        """Return a step's images, crop parameters and labels, on the device."""
        if step not in self._ahead:
            self.draw_ahead(step)
        rows, positions, crops, labels = self._ahead.pop(step)
        if source := (self.run.plugins or {}).get("transform"):
            return Batch(self._transformed(source, rows, step), crops, labels)
        return Batch(self.loader.pixels(rows, positions), crops, labels)

    def draw_ahead(self, first: int) -> None:
        """Have a block of steps from `first` on ready, so that none of them copies to the device.

        Each step has random numbers of its own, so where a block starts changes no batch.
        """
        block = range(first, first + BLOCK)
        self._ahead = {step: self._ahead[step] for step in block if step in self._ahead}
        if steps := [step for step in block if step not in self._ahead]:
            rows, labels = zip(*map(self._draw, steps), strict=True)
            positions, crops = [*map(self.loader.positions, rows)], [*map(self._crops, rows, steps)]
            on_device = (
                all_to_device(arrays, self.device) for arrays in (positions, crops, labels)
            )
            self._ahead.update(zip(steps, map(_Drawn, rows, *on_device), strict=True))

    def _crops(self, rows: np.ndarray, step: int) -> np.ndarray:
        sizes = self.subset.store.sizes[rows.ravel()]
        crops = self.transform.for_training(sizes, self._random(CROPS, step))
        return crops.reshape(*rows.shape, -1)

    def _transformed(self, source: str, rows: np.ndarray, step: int) -> Tensor:
        """A user's transform runs on the CPU, where any code works and no graph can freeze it."""
        stored = torch.from_numpy(self.subset.store.images[rows.ravel()])
        crops = torch.from_numpy(self._crops(rows, step)).flatten(0, 1)
        images = apply_transform(stored, crops, self.run.image_size)
        seed = int(self._random(OWN_TRANSFORM, step).integers(2**63))
        images = own_transform.apply(source, images, seed)
        return images.to(self.device, memory_format=torch.channels_last).unflatten(0, rows.shape)

    def images(self, pixels: Tensor, crops: Tensor) -> Tensor:
        """Return the network's input (episodes, n, 3, size, size) for a batch."""
        if pixels.is_floating_point():
            return pixels
        images = apply_transform(pixels.flatten(0, 1), crops.flatten(0, 1), self.run.image_size)
        return images.to(self.dtype).unflatten(0, pixels.shape[:2])

    def double(self) -> None:
        """Feed a method that computes in float64."""
        self.dtype = torch.float64
        if self.support_labels is not None:
            self.support_labels = self.support_labels.double()

    def seed_torch(self, step: int) -> None:
        """Seed torch for a step, for dropout and the like in a plug-in or pretrained backbone."""
        seed = int(self._random(TORCH, step).integers(2**63))
        if self.device.type == "cuda":
            with torch.cuda.device(self.device):
                torch.cuda.manual_seed(seed)
        torch.default_generator.manual_seed(seed)

    def episodes_together(self, method: Method) -> int:
        """Return how many of a batch's episodes `scores` takes at once."""
        return 1

    @abstractmethod
    def scores(self, method: Method, images: Tensor) -> Tensor:
        """Return the scores of (episodes, n, 3, size, size) images: a row for each label."""

    @abstractmethod
    def _draw(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a step's rows of the store, and its labels."""

    def _random(self, stream: int, index: int) -> np.random.Generator:
        return np.random.default_rng([self.run.seed, stream, index])


class EpisodeSampler(BatchSampler):
    """Draws few-shot episodes of the training classes."""

    support_labels: Tensor

    def __init__(self, run: Run, subset: ClassSubset, device: torch.device) -> None:
        assert run.validate_every
        self.shape = EpisodeSpec(*run.training_shape)
        self.shape.check(subset)
        super().__init__(run, subset, device)
        self.outputs, self.steps_per_unit, self.period = self.shape.way, 1, run.validate_every
        self.support_labels = to_device(self.shape.support_labels, device)

    def scores(self, method: Method, images: Tensor) -> Tensor:
        """Return the scores of the episodes' queries."""
        labels = self.support_labels
        if len(images) == 1:
            return method(images[0], labels)
        features = method.embed(images.flatten(0, 1)).unflatten(0, images.shape[:2])
        support, queries = features.tensor_split([len(labels)], dim=1)
        return method.score(support, labels, queries).flatten(0, 1)

    def episodes_together(self, method: Method) -> int:
        """Return as many episodes as the method can take at once."""
        return method.episodes_together(len(self.support_labels), self.support_labels)

    def _draw(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        random, count = self._random(ROWS, step), self.run.info.episodes_per_update
        episodes = np.stack([self.shape.draw(self.subset, random) for _ in range(count)])
        return self.shape.flatten(episodes), np.tile(self.shape.query_labels, (count, 1))


class EpochSampler(BatchSampler):
    """Draws batches for ordinary classification of all training classes, in shuffled epochs."""

    def __init__(self, run: Run, subset: ClassSubset, device: torch.device) -> None:
        assert run.batch_size
        if len(subset.classes) < 2:
            raise UserError(f"{subset.source} has fewer than two training classes. Add classes.")
        super().__init__(run, subset, device)
        self.rows, self.batch_size, self.outputs = subset.rows, run.batch_size, len(subset.classes)
        self.labels = np.arange(self.outputs).repeat(
            [len(rows) for rows in subset.classes.values()]
        )
        self.steps_per_unit = self.period = math.ceil(len(self.rows) / self.batch_size)
        self._epoch, self._order = -1, np.empty(0, int)

    def scores(self, method: Method, images: Tensor) -> Tensor:
        """Return the scores of the training classes."""
        return method.classify(images[0])

    def _draw(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        epoch, position = divmod(step, self.steps_per_unit)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, self._random(ROWS, epoch).permutation(len(self.rows))
        chosen = self._order[None, position * self.batch_size : (position + 1) * self.batch_size]
        return self.rows[chosen], self.labels[chosen]


class NoBatches(EpochSampler):
    """For a run that only keeps its first weights, on a dataset with nothing to train on."""

    def __init__(self, run: Run, subset: ClassSubset, device: torch.device) -> None:
        BatchSampler.__init__(self, run, subset, device)
        self.outputs, self.steps_per_unit, self.period = run.way or 2, 1, 1

    def draw_ahead(self, first: int) -> None:
        """Draw nothing."""

    def batch(self, step: int) -> Batch:
        """Refuse to train."""
        raise UserError(f"{self.subset.source} has no training classes. Add some.")


def sampler_of(run: Run, subset: ClassSubset, device: torch.device) -> BatchSampler:
    """Return the batch sampler that a run's method trains with."""
    if not subset.classes:
        return NoBatches(run, subset, device)
    return (EpochSampler if run.info.pretrains else EpisodeSampler)(run, subset, device)
