"""A method's scores on many episodes, with each image embedded once."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from metamargin import kernels
from metamargin.backbones.texts import Texts
from metamargin.data.episodes import Episodes, Shape, UnevenSpec
from metamargin.data.loader import ImageLoader, to_device
from metamargin.data.splits import Split
from metamargin.data.transforms import Transform
from metamargin.errors import Diverged
from metamargin.methods._text import TextHead
from metamargin.methods.base import Method
from metamargin.models.seeding import seeded
from metamargin.planning.cost import GPU_BATCH_PIXELS

#: Pixels embedded at once on a CPU: few enough for its cache.
CPU_BATCH_PIXELS = 32 * 84**2
#: The most images whose features are scored at once, which only very large episodes reach.
BATCH_IMAGES = 60_000
#: The pairs of a query and a class that a method on maps scores at once, outside even episodes.
BATCH_PAIRS = 2000


def images_per_batch(image_size: int, device: torch.device) -> int:
    """Return how many images evaluation embeds at once."""
    return max(1, (CPU_BATCH_PIXELS if device.type == "cpu" else GPU_BATCH_PIXELS) // image_size**2)


def episodes_per_batch(method: Method, shape: Shape, device: torch.device) -> int:
    """Return how many episodes evaluation gives a method's `score` at once."""
    if method.uses_text:
        return 1
    together = method.episodes_together(sum(shape.shots), torch.empty(0, device=device))
    fitting = max(1, BATCH_IMAGES // (sum(shape.shots) + shape.queries))
    return min(max(method.episodes_at_once, together), fitting)


class Scorer:
    """Scores any method on one set of episodes."""

    def __init__(
        self, split: Split, episodes: Episodes, transform: Transform, device: torch.device
    ) -> None:
        self.shape, self.transform, self.device = episodes.shape, transform, device
        self.episodes = episodes.shape.flatten(episodes.rows)
        self.rows, self.labels = np.unique(self.episodes), episodes.query_labels
        #: The rows and features of images that are embedded already, if there are any.
        self.known: tuple[np.ndarray, Tensor] | None = None
        #: The text features of the split's classes, for a method that uses them.
        self.texts: Texts | None = None
        self._store, self.group = split.subsets[episodes.part].store, episodes

    @cached_property
    def loader(self) -> ImageLoader:
        """Loads its images. None is needed if their features are `known`."""
        return ImageLoader(self._store, self.rows, self.device)

    def accuracies(self, method: Method) -> np.ndarray:
        """Return each episode's accuracy, in percent."""
        return self.grade(self.predictions(method))

    def grade(self, predictions: np.ndarray) -> np.ndarray:
        """Return each episode's accuracy, in percent, from its predicted labels."""
        return 100 * (predictions == self.labels).mean(1)

    def grade_queries(self, predictions: np.ndarray) -> np.ndarray:
        """Return 100 for each query of its one task that is labelled rightly, and else 0."""
        return 100 * (predictions == self.labels)[0]

    def predictions(self, method: Method) -> np.ndarray:
        """Return the predicted labels, (episodes, n_queries)."""
        scores = self.scores(method)
        if not scores.isfinite().all():
            raise Diverged(
                "The model gives scores that are not finite, so its training has diverged. "
                "Lower `learning_rate`."
            )
        return scores.argmax(2).numpy()

    def scores(self, method: Method) -> Tensor:
        """Return (episodes, n_queries, way) on the CPU, and leave `method` in evaluation mode."""
        return self.scores_on_device(method).cpu()

    @torch.no_grad()
    def scores_on_device(self, method: Method) -> Tensor:
        """Return `scores` without waiting for the device."""
        score = score_in_parts if isinstance(self.shape, UnevenSpec) else _score
        with seeded(self.device), kernels.convolutions_in(method.precision):
            return torch.cat([score(method, *batch) for batch in self.batches(method)])

    def batches(self, method: Method) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Yield the arguments of `score` for each batch of episodes, with its `texts` set."""
        method.eval()
        labels = to_device(self.shape.support_labels, self.device)
        together = episodes_per_batch(method, self.shape, self.device)
        features_of = self.features(method)
        if self.texts:
            classes = np.array([*self._store.classes], object)[self.group.classes_in(self._store)]
        for start in range(0, len(self.episodes), together):
            if self.texts:
                method.texts = self.texts.of(classes[start].tolist())
            rows = self.episodes[start : start + together]
            support, queries = map(features_of, np.split(rows, [len(labels)], axis=1))
            yield support, labels, queries

    @torch.no_grad()
    def embed_once(self, method: Method) -> tuple[np.ndarray, Tensor]:
        """Set and return `known`, which a scorer of the same images can share."""
        with seeded(self.device), kernels.convolutions_in(method.precision):
            self.known = self.rows, embed_all(method.eval(), self.loader, self.transform)
        return self.known

    def features(self, method: Method) -> Callable[[np.ndarray], Tensor]:
        """Return a function from rows of the store, in any shape, to their features."""
        if method.adapts_backbone:  # its features are the images themselves: large, and cheap
            return lambda rows: self._embed(method, rows.ravel()).unflatten(0, rows.shape)
        known, table = self.known or (self.rows, embed_all(method, self.loader, self.transform))

        def look_up(rows: np.ndarray) -> Tensor:
            positions = to_device(np.searchsorted(known, rows.ravel()), self.device)
            return table.index_select(0, positions).unflatten(0, rows.shape)

        return look_up

    def _embed(self, method: Method, rows: np.ndarray) -> Tensor:
        return method.embed(self.loader.for_evaluation(rows, self.transform))


def _score(method: Method, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
    return method.score(support, labels, queries)


def score_in_parts(method: Method, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
    """Return `method.score`, however many queries there are. Maps are compared a few at a time."""
    if method.transductive or not method.smallest_map:
        return method.score(support, labels, queries)
    parts = queries.split(max(1, BATCH_PAIRS // labels.shape[1]), dim=1)
    return torch.cat([method.score(support, labels, part) for part in parts], dim=1)


@torch.no_grad()
def choose_options(method: Method, validators: Sequence[Scorer]) -> dict[str, float]:
    """Set the options that a method leaves to validation, and return them. The first best wins."""
    if not (isinstance(method, TextHead) and validators and (grid := method.grid())):
        return {}
    total = np.zeros(math.prod(map(len, grid.values())))
    for scorer in validators:
        for batch, truth in zip(scorer.batches(method), scorer.labels, strict=True):
            right = method.right_answers(grid, *batch, to_device(truth, scorer.device))
            total += right.numpy(force=True) / len(truth)
    places = np.unravel_index(np.round(total, 9).argmax(), [*map(len, grid.values())])
    chosen = {key: grid[key][place] for key, place in zip(grid, places, strict=True)}
    vars(method).update(chosen)
    return chosen


def embed_all(method: Method, loader: ImageLoader, transform: Transform) -> Tensor:
    """Return the features of all of a loader's images, as evaluation sees them."""
    size, table = images_per_batch(transform.size, loader.device), torch.empty(0)
    for start in range(0, len(loader.rows), size):
        features = method.embed(loader.for_evaluation(loader.rows[start : start + size], transform))
        table = table if start else features.new_empty((len(loader.rows), *features.shape[1:]))
        table[start : start + size] = features
    return table
