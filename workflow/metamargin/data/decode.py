"""From an image file's bytes to upright RGB pixels."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from metamargin.errors import UserError

#: A small file can declare a huge image, so the header is checked before anything is decoded.
MAX_PIXELS = 80_000_000

#: Pillow reads more, but some of those formats start other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF")

#: A file's bytes, or the uint8 (height, width, 3) pixels of a source that holds no files.
ImageData = bytes | np.ndarray


def decode(data: ImageData, name: str, side: int) -> tuple[np.ndarray, tuple[int, int]]:
    """The image squashed to uint8 (side, side, 3), and its own upright width and height.

    `name` is for error messages.
    """
    with _opened(data, name) as image:
        width, height = image.size
        # JPEG shrinks while it decodes. Twice the side leaves the antialiasing to the resize.
        image.draft(None, (2 * side, 2 * side))
        lying = image.size
        upright = ImageOps.exif_transpose(image)
        size = (width, height) if upright.size == lying else (height, width)
        return np.asarray(rgb(upright).resize((side, side), Image.Resampling.BICUBIC)), size


def longer_side(data: ImageData, name: str) -> int:
    """Return an image's longer side, from its header alone."""
    with _opened(data, name) as image:
        return max(image.size)


@contextmanager
def _opened(data: ImageData, name: str) -> Iterator[Image.Image]:
    try:
        if isinstance(data, np.ndarray):
            image = Image.fromarray(data)
        else:
            Image.init()
            image = Image.open(io.BytesIO(data), formats=[f for f in FORMATS if f in Image.OPEN])
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image
    except Image.DecompressionBombError:
        raise UserError(
            f"{name} has more than {MAX_PIXELS:,} pixels, the limit for one image. "
            "Shrink or remove it."
        ) from None
    except UnidentifiedImageError:
        raise UserError(
            f"{name} is not an image in a known format. Remove it, or convert it to JPEG or PNG."
        ) from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's readers fail with errors of many types.
        raise UserError(f"{name} is a damaged image ({error}). Replace or remove it.") from error


def rgb(image: Image.Image) -> Image.Image:
    """Return the image in 8-bit RGB, with transparency turned white."""
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips deep pixels at 255, which turns most of them white.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        image = Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
