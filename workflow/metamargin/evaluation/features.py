"""A backbone's features, computed once for all the methods, shots and seeds that score them."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from metamargin import kernels
from metamargin.backbones.texts import Texts
from metamargin.data.episodes import Episodes
from metamargin.data.loader import ImageLoader
from metamargin.data.splits import Split
from metamargin.data.store import Store
from metamargin.data.transforms import Transform
from metamargin.evaluation.scoring import Scorer, embed_all
from metamargin.methods.base import Method
from metamargin.models.seeding import seeded
from metamargin.storage import tensorfiles
from metamargin.storage.files import DamagedFile
from metamargin.storage.integrity import record_in
from metamargin.storage.locks import locked
from metamargin.storage.naming import digest

log = logging.getLogger(__name__)

#: The most training images that the centre is the mean of. They are evenly spaced.
CENTRE_IMAGES = 10_000
#: The images in one file of features, and so the most whose work a stopped job loses.
FILE_IMAGES = 1024


@dataclass(frozen=True)
class Features:
    """Embeds images with a method's backbone. Given a `folder`, it keeps the features there."""

    method: Method
    transform: Transform
    device: torch.device
    #: Of this backbone's weights and this transform alone.
    folder: Path | None = None

    def give_centre(self, split: Split) -> None:
        """Give the method the training classes' mean feature, if it asks for that and has any."""
        training = split.trainable.subsets["train"]
        if getattr(self.method, "features", None) == "centred" and training.classes:
            rows = training.rows[:: -(-len(training.rows) // CENTRE_IMAGES)]
            self.method.centre = self.of(training.store, rows).mean(0)

    def scorers(
        self, split: Split, groups: Sequence[Episodes], texts: Texts | None = None
    ) -> list[Scorer]:
        """Return a scorer for each group of episodes, with the features that it needs."""
        scorers = [Scorer(split, group, self.transform, self.device) for group in groups]
        known = None
        if scorers and not self.method.adapts_backbone:
            rows = np.unique(np.concatenate([scorer.rows for scorer in scorers]))
            known = rows, self.of(split.subsets[groups[0].part].store, rows)
        texts = texts and texts.to(self.device)
        for scorer in scorers:
            scorer.known, scorer.texts = known, texts
        return scorers

    def of(self, store: Store, rows: np.ndarray) -> Tensor:
        """Return the features of a store's rows, which are in rising order."""
        if self.folder is None:
            return self._embed(store, rows)
        folder = self.folder / digest(
            images=os.path.relpath(getattr(store.images, "filename", "."))
        )
        folder.mkdir(parents=True, exist_ok=True)
        table = torch.empty(0)
        with locked(folder / ".lock", "computing these features"):
            for own, features in self._parts(store, rows, folder):
                table = table if len(table) else features.new_empty(len(rows), *features.shape[1:])
                table[np.searchsorted(rows, own)] = features
        return table

    def _parts(
        self, store: Store, rows: np.ndarray, folder: Path
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Yield some rows and their features: first those that are kept, and then new ones."""
        for path in sorted(folder.glob("*.safetensors")):
            own = np.array((record_in(path, "backbone") or {}).get("rows", []), int)
            if (wanted := np.isin(own, rows)).any():
                with suppress(DamagedFile):
                    kept = tensorfiles.load(path, "backbone")[0]["features"][wanted]
                    yield own[wanted], torch.from_numpy(kept).to(self.device)
                    rows = np.setdiff1d(rows, own)
        for start in range(0, len(rows), FILE_IMAGES):
            own = rows[start : start + FILE_IMAGES]
            features = self._embed(store, own)
            record = {"rows": own.tolist(), "shape": features.shape[1:]}
            with suppress(OSError):  # a full disk only costs time
                path = folder / f"{digest(**record)}.safetensors"
                tensorfiles.save(path, "backbone", {"features": features.numpy(force=True)}, record)
            log.info("embedded %d of %d images", start + len(own), len(rows))
            yield own, features

    @torch.no_grad()
    def _embed(self, store: Store, rows: np.ndarray) -> Tensor:
        loader = ImageLoader(store, rows, self.device)
        with seeded(self.device), kernels.convolutions_in(self.method.precision):
            return embed_all(self.method.eval(), loader, self.transform)


def kept_shape(folder: Path) -> tuple[int, ...] | None:
    """Return the shape of one image's features, if a folder keeps any."""
    records = (record_in(path, "backbone") for path in folder.glob("*/*.safetensors"))
    return next((tuple(record["shape"]) for record in records if record), None)
