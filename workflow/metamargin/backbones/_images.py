"""How a pretrained network's makers prepare an image, and finding that out by experiment.

Image processors of transformers' share the names of their settings, but not what those mean. So a
processor is shown known images, and its description is read from what it makes of them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

#: Turns an image into a network's input, (3, height, width).
Processor = Callable[[Image.Image], np.ndarray]
#: The brightest value of a ramp. At 255, rounding would bias its slope in an image of 256 pixels.
RAMP_TOP = 201
#: The most that an input may differ from the processor's, on average, where white is 1.
TOLERANCE = 0.005


class Description(NamedTuple):
    """How a network's makers prepare an image for it."""

    size: int
    #: Of red, green and blue, where white is 1.
    mean: Sequence[float]
    deviation: Sequence[float]
    #: The share of the resized image's shorter side that the central crop takes.
    crop_share: float
    #: Whether resizing makes the image square.
    squash: bool
    bicubic: bool
    #: Whether the network takes blue first.
    bgr: bool = False


def measure(process: Processor, *, bicubic: bool) -> Description:
    """Describe a processor by what it makes of plain colours, and of a ramp along each axis."""
    black, white, red = (
        np.median(process(Image.new("RGB", (64, 64), colour)), axis=(1, 2)).astype(float)
        for colour in ("black", "white", "red")
    )
    bgr = bool(((red - black) / (white - black)).argmax() == 2)
    channels = slice(None, None, -1 if bgr else 1)
    deviation = 1 / (white - black)[channels]
    mean = -black[channels] * deviation

    x, y = _coordinates(1000, 750)
    ramps = process(_image(np.stack([x, y, y], axis=2) * RAMP_TOP))[channels]
    width_share = _rise(ramps[0].mean(0) * deviation[0])
    height_share = _rise(ramps[1].mean(1) * deviation[1])
    side = min(ramps.shape[1:])
    resized = max(side, round(ramps.shape[1] / height_share))
    return Description(
        side,
        mean.round(6).tolist(),
        deviation.round(6).tolist(),
        crop_share=side / (resized + 1e-6),  # so that int(side / crop_share) is never one short
        squash=width_share > 0.9 * height_share,
        bicubic=bicubic,
        bgr=bgr,
    )


def probe() -> Image.Image:
    """Return an upright image of smooth waves, on which interpolations agree and crops do not."""
    x, y = _coordinates(360, 480)
    waves = np.stack([np.sin(11 * x), np.sin(13 * y), np.sin(7 * x + 9 * y)], axis=2)
    return _image(128 + 100 * waves)


def is_true_to(process: Processor, described: Description) -> bool:
    """Return whether following a description prepares the probe image as the processor does."""
    image, side = probe(), described.size
    whole = np.array(image.size)
    crop = described.crop_share * (whole if described.squash else whole.min())
    box = (*(whole - crop) / 2, *(whole + crop) / 2)
    ours = np.asarray(image.resize((side, side), box=box)) / 255
    theirs = process(image)[:: -1 if described.bgr else 1].transpose(1, 2, 0)
    theirs = theirs * described.deviation + described.mean
    misplaced = 1 / side  # about what a crop that is rounded to whole pixels adds
    return theirs.shape == ours.shape and np.abs(theirs - ours).mean() < TOLERANCE + misplaced


def _coordinates(width: int, height: int) -> Sequence[np.ndarray]:
    """Return each pixel's x and y, as shares of the width and the height."""
    return np.meshgrid(*((np.arange(side) + 0.5) / side for side in (width, height)))


def _image(values: np.ndarray) -> Image.Image:
    return Image.fromarray(values.round().astype(np.uint8))


def _rise(line: np.ndarray) -> float:
    """Return the share of a ramp that a line of pixels spans. Resizing bends a ramp's ends."""
    slope, _ = np.polyfit(np.arange(len(line) - 4), line[2:-2], 1)
    return float(slope * len(line) * 255 / RAMP_TOP)
