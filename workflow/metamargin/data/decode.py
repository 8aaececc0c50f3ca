"""From an image file's bytes to upright RGB pixels."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from metamargin.errors import UserError

#: A small file can declare a huge image, so the header is checked before anything is decoded.
MAX_PIXELS = 80_000_000
#: Pillow reads more, but some of those formats start other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "JPEG2000", "AVIF", "HEIF")
#: What turns an image upright, by its EXIF orientation.
TURNS = dict(zip((2, 4, 8, 3, 6, 5, 7), Image.Transpose, strict=True))
#: An image's brightest and darkest pixels, in percent, which may be a sensor's faults.
OUTLIERS = 0.01

#: A file's bytes, or the pixels of a source that holds no files.
ImageData = bytes | np.ndarray
#: The values that become black and white, in images of more than 8 bits.
Levels = tuple[float, float]


class NeedsLevels(Exception):
    """An image has more than 8 bits, so its dataset's range of values must be found first."""


def decode(
    data: ImageData, name: str, side: int, levels: Levels | None = None
) -> tuple[np.ndarray, tuple[int, int]]:
    """Return the image squashed to uint8 (side, side, 3), and its own upright width and height.

    `name` is for error messages.
    """
    with _opened(data, name) as image:
        width, height = image.size
        # JPEG shrinks while it decodes. Twice the side leaves the antialiasing to the resize.
        image.draft(None, (2 * side, 2 * side))
        lying, turned = image.size, upright(image)
        size = (width, height) if turned.size == lying else (height, width)
        return np.asarray(rgb(turned, levels).resize((side, side), Image.Resampling.BICUBIC)), size


def longer_side(data: ImageData, name: str) -> int:
    """Return an image's longer side, from its header alone."""
    with _opened(data, name) as image:
        return max(image.size)


def levels_of(images: Iterable[tuple[str, ImageData]]) -> Levels | None:
    """Return one scale for those of some named images that have more than 8 bits, if any has.

    It runs from 0, or the least value below that, to the greatest. Whole numbers end where their
    bits do, as at 4,095, and floats that fill most of the way to 1 or 255 end there.
    """
    low, high, modes = 0.0, 0.0, set()
    for name, data in images:
        with suppress(UserError), _opened(data, name) as image:  # decoding reports the error
            if is_deep(image) and (values := _finite(np.asarray(image))).size:
                least = np.percentile(values, OUTLIERS, method="lower")
                most = np.percentile(values, 100 - OUTLIERS, method="higher")
                low, high = min(low, float(least)), max(high, float(most))
            modes |= {image.mode} if is_deep(image) else set()
    if not modes:
        return None
    ends = [1, 255] if "F" in modes else [2 ** int(high).bit_length() - 1]
    high = next((end for end in ends if low == 0 and end / 2 < high <= end), high)
    return low, (high if high > low else low + 1)


def is_deep(image: Image.Image) -> bool:
    """Return whether an image is grey, with more than 8 bits."""
    return image.mode.startswith(("I", "F"))


def upright(image: Image.Image) -> Image.Image:
    """Return an image turned as its EXIF data says, if that can be read."""
    image.load()  # which turns a TIFF file by itself
    with suppress(Exception):  # Broken metadata fails with errors of many types.
        return image.transpose(TURNS[image.getexif()[ExifTags.Base.Orientation]])
    return image


def rgb(image: Image.Image, levels: Levels | None = None) -> Image.Image:
    """Return the image in 8-bit RGB, with transparency turned white."""
    if is_deep(image):
        if levels is None:
            raise NeedsLevels
        low, high = levels
        values = np.nan_to_num(np.asarray(image, dtype=np.float32), nan=low).clip(low, high) - low
        image = Image.fromarray((values * (255 / (high - low))).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]


@cache
def _formats() -> list[str]:
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]


def _without_text(content: bytes) -> bytes:
    """Return a PNG file without its texts and colour profile, which Pillow refuses if large."""
    if not content.startswith(b"\x89PNG"):
        return content
    kept, start = [content[:8]], 8
    while start < len(content):
        end = start + 12 + int.from_bytes(content[start : start + 4])
        is_text = content[start + 4 : start + 8] in (b"tEXt", b"zTXt", b"iTXt", b"iCCP")
        # A short one may hold the orientation.
        chunk = content[start:end]
        if not is_text or (len(chunk) < 2**16 and b"rientation" in chunk):
            kept.append(chunk)
        start = end
    return b"".join(kept)


@contextmanager
def _opened(data: ImageData, name: str) -> Iterator[Image.Image]:
    try:
        if isinstance(data, np.ndarray):
            image = Image.fromarray(data)
        else:
            image = Image.open(io.BytesIO(_without_text(data)), formats=_formats())
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image
    except Image.DecompressionBombError:
        raise UserError(
            f"{name} has more than {MAX_PIXELS:,} pixels, the limit for one image. "
            "Shrink or remove it."
        ) from None
    except UnidentifiedImageError:
        if bytes(data[4:12]).startswith((b"ftyphei", b"ftypmif")) and "HEIF" not in _formats():
            raise UserError(
                f"{name} is a HEIC photo. To read it: pip install pillow-heif"
            ) from None
        raise UserError(
            f"{name} is not an image in a known format. Remove it, or convert it to JPEG or PNG."
        ) from None
    except (MemoryError, NeedsLevels):
        raise
    except Exception as error:  # Pillow's readers fail with errors of many types.
        raise UserError(f"{name} is a damaged image ({error}). Replace or remove it.") from error
