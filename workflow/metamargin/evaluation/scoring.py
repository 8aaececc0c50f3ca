"""A method's scores on many episodes, with each image embedded once."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from metamargin import kernels
from metamargin.data.episodes import Episodes
from metamargin.data.loader import ImageLoader, to_device, transform_for_evaluation
from metamargin.data.splits import Split
from metamargin.data.transforms import Transform
from metamargin.errors import UserError
from metamargin.methods.base import Method

#: Pixels embedded at once: few enough for a CPU's cache, and enough to keep a GPU busy.
BATCH_PIXELS = {"cpu": 32 * 84**2, "cuda": 512 * 84**2}


class Scorer:
    def __init__(
        self, split: Split, episodes: Episodes, transform: Transform, device: torch.device
    ) -> None:
        self.shape, self.transform, self.device = episodes.shape, transform, device
        self.episodes = episodes.shape.flatten(episodes.rows)
        self.rows = np.unique(self.episodes)
        self.loader = ImageLoader(split.subsets[episodes.part].store, self.rows, device)

    def accuracies(self, method: Method) -> np.ndarray:
        """Each episode's accuracy, in percent."""
        return self.grade(self.predictions(method))

    def grade(self, predictions: np.ndarray) -> np.ndarray:
        return 100 * (predictions == self.shape.query_labels).mean(1)

    def predictions(self, method: Method) -> np.ndarray:
        scores = self.scores(method)
        if not scores.isfinite().all():
            raise UserError(
                "The model gives scores that are not finite, so its training has diverged. "
                "Lower `learning_rate`."
            )
        return scores.argmax(2).numpy()

    @torch.no_grad()
    def scores(self, method: Method) -> Tensor:
        """(episodes, n_queries, way), on the CPU. It leaves `method` in evaluation mode."""
        method.eval()
        labels = to_device(self.shape.support_labels, self.device)
        together = max(method.episodes_at_once, method.episodes_together(len(labels), labels))
        scores = []
        with kernels.convolutions_in(method.precision):
            features_of = self.features(method)
            for start in range(0, len(self.episodes), together):
                rows = self.episodes[start : start + together]
                support, queries = map(features_of, np.split(rows, [len(labels)], axis=1))
                scores.append(method.score(support, labels, queries))
        return torch.cat(scores).cpu()

    def features(self, method: Method) -> Callable[[np.ndarray], Tensor]:
        """A function from rows of the store, in any shape, to their features."""
        if method.adapts_backbone:  # its features are the images themselves: large, and cheap
            return lambda rows: self._embed(method, rows.ravel()).unflatten(0, rows.shape)
        size = max(1, BATCH_PIXELS[self.device.type] // self.transform.size**2)
        first = self._embed(method, self.rows[:size])
        table = first.new_empty((len(self.rows), *first.shape[1:]))
        table[:size] = first
        for start in range(size, len(self.rows), size):
            table[start : start + size] = self._embed(method, self.rows[start : start + size])

        def look_up(rows: np.ndarray) -> Tensor:
            positions = to_device(np.searchsorted(self.rows, rows.ravel()), self.device)
            return table.index_select(0, positions).unflatten(0, rows.shape)

        return look_up

    def _embed(self, method: Method, rows: np.ndarray) -> Tensor:
        return method.embed(transform_for_evaluation(self.loader.pixels(rows), self.transform))
