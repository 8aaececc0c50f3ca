"""Which part of each image the network sees, and in what colours.

An image's crop parameters are seven numbers: a box (left, top, right, bottom) in fractions of the
image, then factors of brightness, contrast and saturation. A box with left > right is flipped, and
any part of it outside the image is black. Without augmentation there is only the box.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metamargin.data.store import Store
from metamargin.run import Run

AREAS = (0.08, 1.0)
ASPECTS = (3 / 4, 4 / 3)
ATTEMPTS = 10
JITTER = 0.4
#: Takes 84 pixels to 96.
ENLARGEMENT = 1.15


@dataclass(frozen=True)
class Transform:
    """How a run turns stored images into the network's input."""

    size: int
    #: True for the resized crop, the name of another crop, or False for no augmentation.
    augment: bool | str = False
    test_crop: bool = True
    #: A pretrained backbone whose own resizing evaluation follows.
    backbone: str | None = None

    @classmethod
    def of(cls, run: Run, store: Store | None = None) -> Self:
        """Return a run's transform. It augments only if given the `store` that it trains on."""
        own = "transform" in (run.plugins or {})  # it is given what evaluation would see
        crop = run.crop(store.source_side, store.images.shape[1]) if store and not own else False
        backbone = run.backbone if run.test_crop == "backbone" else None
        return cls(run.image_size, crop, run.test_crop is not False, backbone)

    def for_evaluation(self, count: int) -> np.ndarray:
        """Return boxes (count, 4): the middle of the enlarged image, or all of it."""
        resized = int(self.size * ENLARGEMENT) if self.test_crop else self.size
        start = round((resized - self.size) / 2) / resized
        end = start + self.size / resized
        return np.tile(np.array([start, start, end, end], dtype=np.float32), (count, 1))

    def for_training(self, sizes: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Draw crop parameters for images whose sources have `sizes` (n, 2: width, height)."""
        count = len(sizes)
        match self.augment:
            case False:
                return self.for_evaluation(count)
            case "padded_crop":
                padding = max(4, round(self.size * 8 / 84))
                corners = random.integers(-padding, padding + 1, (count, 2))
                boxes = np.hstack([corners, corners + self.size]) / self.size
            case "enlarged_crop":
                resized = int(self.size * ENLARGEMENT)
                corners = random.integers(resized - self.size + 1, size=(count, 2))
                boxes = np.hstack([corners, corners + self.size]) / resized
            case _:
                boxes = _resized_crops(sizes, random)
        flipped = random.random(count) < 0.5
        boxes[flipped] = boxes[flipped][:, [2, 1, 0, 3]]
        colours = random.uniform(1 - JITTER, 1 + JITTER, (count, 3))
        return np.concatenate([boxes, colours], axis=1, dtype=np.float32)


def _resized_crops(sizes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw boxes as torchvision's RandomResizedCrop would draw them on the source images."""
    count = len(sizes)
    areas = sizes.prod(1) * random.uniform(*AREAS, (ATTEMPTS, count))
    aspects = np.exp(random.uniform(np.log(ASPECTS[0]), np.log(ASPECTS[1]), (ATTEMPTS, count)))
    attempts = np.stack([np.sqrt(areas * aspects), np.sqrt(areas / aspects)], axis=2).round()
    fits = np.all((attempts > 0) & (attempts <= sizes), axis=2)
    found = np.any(fits, axis=0)[:, None]
    # With no attempt that fits, take the largest central crop of an allowed aspect.
    largest = np.minimum(sizes, (sizes[:, ::-1] * ASPECTS[1]).round())
    extents = np.where(found, attempts[fits.argmax(0), np.arange(count)], largest)
    room = sizes - extents
    corners = np.where(found, np.floor(random.random((count, 2)) * (room + 1)), room // 2)
    return np.concatenate([corners / sizes, (corners + extents) / sizes], axis=1)
