"""A method's scores on many episodes, with each image embedded once."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from metamargin import kernels
from metamargin.data.episodes import Episodes, EpisodeSpec
from metamargin.data.loader import ImageLoader, to_device
from metamargin.data.splits import Split
from metamargin.data.transforms import Transform
from metamargin.errors import Diverged
from metamargin.methods.base import Method
from metamargin.models.seeding import seeded
from metamargin.planning.cost import GPU_BATCH_PIXELS

#: Pixels embedded at once on a CPU: few enough for its cache.
CPU_BATCH_PIXELS = 32 * 84**2
#: The most images whose features are scored at once, which only very large episodes reach.
BATCH_IMAGES = 60_000


def images_per_batch(image_size: int, device: torch.device) -> int:
    """Return how many images evaluation embeds at once."""
    return max(1, (CPU_BATCH_PIXELS if device.type == "cpu" else GPU_BATCH_PIXELS) // image_size**2)


def episodes_per_batch(method: Method, shape: EpisodeSpec, device: torch.device) -> int:
    """Return how many episodes evaluation gives a method's `score` at once."""
    together = method.episodes_together(shape.way * shape.shot, torch.empty(0, device=device))
    fitting = max(1, BATCH_IMAGES // (shape.way * (shape.shot + shape.query)))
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
        self.loader = ImageLoader(split.subsets[episodes.part].store, self.rows, device)

    def accuracies(self, method: Method) -> np.ndarray:
        """Return each episode's accuracy, in percent."""
        return self.grade(self.predictions(method))

    def grade(self, predictions: np.ndarray) -> np.ndarray:
        """Return each episode's accuracy, in percent, from its predicted labels."""
        return 100 * (predictions == self.labels).mean(1)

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
        method.eval()
        labels = to_device(self.shape.support_labels, self.device)
        together = episodes_per_batch(method, self.shape, self.device)
        scores = []
        with seeded(self.device), kernels.convolutions_in(method.precision):
            features_of = self.features(method)
            for start in range(0, len(self.episodes), together):
                rows = self.episodes[start : start + together]
                support, queries = map(features_of, np.split(rows, [len(labels)], axis=1))
                scores.append(method.score(support, labels, queries))
        return torch.cat(scores)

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


def embed_all(method: Method, loader: ImageLoader, transform: Transform) -> Tensor:
    """Return the features of all of a loader's images, as evaluation sees them."""
    size, table = images_per_batch(transform.size, loader.device), torch.empty(0)
    for start in range(0, len(loader.rows), size):
        features = method.embed(loader.for_evaluation(loader.rows[start : start + size], transform))
        table = table if start else features.new_empty((len(loader.rows), *features.shape[1:]))
        table[start : start + size] = features
    return table
