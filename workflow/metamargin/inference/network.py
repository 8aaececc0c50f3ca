"""An opened model on a device: from decoded images to features, and from features to scores."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from metamargin import kernels
from metamargin.backbones.texts import Texts
from metamargin.data.decode import Levels, decode
from metamargin.data.loader import to_device, transform_for_evaluation
from metamargin.data.transforms import Transform
from metamargin.errors import UserError
from metamargin.evaluation.scoring import images_per_batch, score_in_parts
from metamargin.inference.images import Named
from metamargin.inference.opening import Opened
from metamargin.models.seeding import seeded
from metamargin.runtime import devices

#: The most images held at once. A decoded one can be far larger than the network's input.
DECODED_IMAGES = 32
#: Queries in an episode, for a transductive method that was not trained on episodes.
USUAL_QUERIES = 75

#: An image as a store would hold it, and its own width and height.
Decoded = tuple[np.ndarray, tuple[int, int]]


class Network:
    """Computes as evaluation does. Call `embed` and `score` within `inference`."""

    def __init__(self, opened: Opened, device: str) -> None:
        self.opened, self.method = opened, opened.method
        try:
            self.device = device_of(device)
            self.method.to(self.device)
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"Cannot use the device '{device}' ({error}). Try 'cpu'.") from error
        self.transform = Transform.of(opened.run)
        usual = USUAL_QUERIES if opened.info.head_only else 0
        #: The queries in one of its episodes; 0 for a pre-trained method that has no episodes.
        self.episode_queries = (opened.run.way or 0) * (opened.run.query or 0) or usual

    def with_texts(self, texts: Texts) -> "Network":
        """Return a network whose method has these text features. This one stays as it is."""
        method = copy(self.method)
        method.texts = texts.to(self.device)
        return Network(self.opened._replace(method=method), str(self.device))

    @contextmanager
    def inference(self) -> Iterator[None]:
        """Compute without gradients, at the model's precision and with fixed random numbers."""
        self.method.eval()
        with (
            torch.no_grad(),
            devices.room_on_gpu("choose the device 'cpu'"),
            seeded(self.device),
            kernels.convolutions_in(self.method.precision),
        ):
            yield

    def check_features(self, purpose: str) -> None:
        """Refuse a method that has no features outside an episode."""
        if self.method.adapts_backbone:
            raise UserError(
                f"{self.opened.info.title} changes its backbone in each episode, so it has no "
                f"features {purpose}. Use another model."
            )

    def decode(self, image: Named, levels: Levels | None) -> Decoded:
        """Return an image at the size at which the model's store held its own."""
        name, data = image
        return decode(data, name, self.opened.store_side, levels)

    def inputs(self, images: Iterable[Decoded]) -> Tensor:
        """Return images cropped and normalised, (n, 3, size, size)."""
        pixels, sizes = map(np.stack, zip(*images, strict=True))
        return transform_for_evaluation(to_device(pixels, self.device), sizes, self.transform)

    def embed(self, images: Iterable[Decoded]) -> Tensor:
        """Return the features of any number of images, of which it holds only a few at once."""
        size = min(DECODED_IMAGES, images_per_batch(self.transform.size, self.device))
        remaining, features = iter(images), []
        while batch := [*islice(remaining, size)]:
            features.append(self.method.embed(self.inputs(batch)))
        return torch.cat(features) if features else torch.empty(0)

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        """Return scores (queries, way) on the CPU.

        A transductive method that has fewer queries than in an episode gets the support as well.
        """
        batch = queries
        if self.method.transductive and len(queries) < self.episode_queries:
            batch = torch.cat([queries, self._padding(support, labels)])
        found = score_in_parts(self.method, support[None], labels, batch[None])
        scores = found[0, : len(queries)].float().cpu()
        if not scores.isfinite().all():
            raise UserError("The model gives scores that are not finite. Train it again.")
        return scores

    def _padding(self, support: Tensor, labels: Tensor) -> Tensor:
        """Return the support, cut to classes of one size for a method that assumes those."""
        if not self.opened.info.assumes_balance:
            return support
        place_in_class = (labels.cumsum(0) * labels).sum(1)
        return support[place_in_class <= labels.sum(0).min()]


def device_of(name: str) -> torch.device:
    """Return the device that "auto", "cpu" or "cuda" stands for."""
    if name == "auto":
        return devices.freest_gpu() if torch.cuda.is_available() else torch.device("cpu")
    device = torch.device(name)
    if device.type not in ("cpu", "cuda"):
        raise UserError(f"The device '{name}' is not supported. Use 'cpu', 'cuda' or 'auto'.")
    return device
