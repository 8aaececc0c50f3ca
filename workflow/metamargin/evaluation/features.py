"""A backbone's features, computed once for all the methods that score them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from metamargin import kernels
from metamargin.data.loader import ImageLoader
from metamargin.data.splits import ClassSubset
from metamargin.data.transforms import Transform
from metamargin.evaluation.scoring import Scorer, embed_all
from metamargin.methods.base import Method
from metamargin.models.seeding import seeded
from metamargin.storage import tensorfiles
from metamargin.storage.files import DamagedFile
from metamargin.storage.locks import locked
from metamargin.storage.naming import digest

#: The most training images that the centre is the mean of. They are evenly spaced.
CENTRE_IMAGES = 10_000


@dataclass(frozen=True)
class Features:
    """Embeds images with a head's backbone. Given a `folder`, it keeps the features there."""

    method: Method
    transform: Transform
    device: torch.device
    #: Of this backbone's weights alone.
    folder: Path | None = None

    def give_centre(self, training: ClassSubset) -> None:
        """Give the method the training classes' mean feature, if it asks for that."""
        if getattr(self.method, "features", None) == "centred":
            rows = training.rows[:: -(-len(training.rows) // CENTRE_IMAGES)]
            self.method.centre = self._kept(training, rows, lambda found: found.mean(0))

    def give_to(self, scorers: Sequence[Scorer], subset: ClassSubset) -> None:
        """Give scorers their features. If most of a split's are to be kept, all of them are."""
        rows = np.unique(np.concatenate([scorer.rows for scorer in scorers]))
        if self.folder and 2 * len(rows) > len(subset.rows):  # other shots then share them
            rows = subset.rows
        features = self._kept(subset, rows, lambda found: found)
        for scorer in scorers:
            scorer.known = rows, features

    @torch.no_grad()
    def _kept(
        self, subset: ClassSubset, rows: np.ndarray, reduce: Callable[[Tensor], Tensor]
    ) -> Tensor:
        def compute() -> Tensor:
            loader = ImageLoader(subset.store, rows, self.device)
            with seeded(self.device), kernels.convolutions_in(self.method.precision):
                return reduce(embed_all(self.method.eval(), loader, self.transform))

        if self.folder is None:
            return compute()
        images = str(getattr(subset.store.images, "filename", ""))
        key = digest(images=images, part=subset.part, rows=rows.tolist(), shape=self.method.shape)
        path = self.folder / f"{key}.safetensors"
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(path.with_suffix(".lock"), "computing these features"):
            with suppress(FileNotFoundError, DamagedFile):
                kept = tensorfiles.load(path, "backbone")[0]["features"]
                return torch.from_numpy(kept).to(self.device)
            found = compute()
            with suppress(OSError):  # a full disk only costs time
                tensorfiles.save(path, "backbone", {"features": found.numpy(force=True)}, {})
            return found
