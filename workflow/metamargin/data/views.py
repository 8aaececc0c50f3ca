"""Which part of each image the network sees, and in what colours.

A view is seven numbers: a box (left, top, right, bottom) in fractions of the image, in which
left > right means flipped, then factors of brightness, contrast and saturation.
"""

import numpy as np

AREAS = (0.08, 1.0)
ASPECTS = (3 / 4, 4 / 3)
ATTEMPTS = 10
JITTER = 0.4


def centre_views(count: int, image_size: int) -> np.ndarray:
    """Resize by 1.15, to 96 pixels for 84, and take the middle. These views have no colours."""
    resized = int(image_size * 1.15)
    start = round((resized - image_size) / 2) / resized
    end = start + image_size / resized
    return np.tile(np.array([start, start, end, end], dtype=np.float32), (count, 1))


def random_views(sizes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The training augmentation, for images whose sources have `sizes` (n, 2: width, height).

    Crops are drawn as torchvision's RandomResizedCrop would draw them on the source.
    """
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

    boxes = np.concatenate([corners / sizes, (corners + extents) / sizes], axis=1)
    flipped = random.random(count) < 0.5
    boxes[flipped] = boxes[flipped][:, [2, 1, 0, 3]]
    colours = random.uniform(1 - JITTER, 1 + JITTER, (count, 3))
    return np.concatenate([boxes, colours], axis=1, dtype=np.float32)
