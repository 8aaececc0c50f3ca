"""A picture of the first images of each class, grouped by split."""

import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from metamargin.data.inspection import SAMPLES, SIDE, Inspection
from metamargin.data.store import Picture
from metamargin.errors import UserError
from metamargin.storage.files import atomic, readable

COLUMNS = 3
#: Of each split. More would make a picture too tall to open.
MAX_CLASSES = 120
MARGIN, GAP, CAPTION, HEADING = 20, 2, 22, 40
STRIP = SAMPLES * (SIDE + GAP)
CELL_WIDTH, CELL_HEIGHT = STRIP + MARGIN, CAPTION + SIDE + 12


def write_contact_sheet(found: Inspection, path: Path) -> None:
    """Draw a few images of each split's classes into a PNG file."""
    shown = {part: names[:MAX_CLASSES] for part, names in found.parts.items() if names}
    heights = {p: HEADING + math.ceil(len(shown[p]) / COLUMNS) * CELL_HEIGHT for p in shown}
    size = (MARGIN + COLUMNS * CELL_WIDTH, MARGIN + sum(heights.values()))
    sheet = Image.new("RGB", size, "white")
    pen, top = ImageDraw.Draw(sheet), MARGIN // 2
    bold, plain = _font("DejaVuSans-Bold", 18), _font("DejaVuSans", 14)
    for part, names in shown.items():
        total = len(found.parts[part])
        first = f"the first {len(names)} of " if len(names) < total else ""
        heading = f"{part}: {first}{total:,} {'class' if total == 1 else 'classes'}"
        pen.text((MARGIN, top + 10), heading, "black", bold)
        for number, name in enumerate(names):
            row, column = divmod(number, COLUMNS)
            x, y = MARGIN + column * CELL_WIDTH, top + HEADING + row * CELL_HEIGHT
            pen.text((x, y + 2), _caption(name, found.counts[name], plain), "black", plain)
            sheet.paste(_strip(found.samples[name]), (x, y + CAPTION))
        top += heights[part]
    try:
        with atomic(path) as temporary:
            sheet.save(temporary, "PNG")
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Give another --sheet.") from error


def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's typefaces cover accents, Greek and Cyrillic, and Pillow's own does not."""
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf"), size)


def _caption(name: str, images: int, font: ImageFont.FreeTypeFont) -> str:
    text, tail = " ".join(readable(name).split()), f" ({images:,})"
    while font.getlength(text + tail) > STRIP:
        text = text[:-2] + "…"
    return text + tail


def _strip(pictures: Sequence[Picture]) -> Image.Image:
    """The images side by side, each back in its own proportions."""
    strip = Image.new("RGB", (STRIP, SIDE), "white")
    for number, picture in enumerate(pictures):
        width, height = (max(1, side * SIDE // max(picture.size)) for side in picture.size)
        left = number * (SIDE + GAP)
        strip.paste("#eeeeee", (left, 0, left + SIDE, SIDE))
        corner = (left + (SIDE - width) // 2, (SIDE - height) // 2)
        strip.paste(Image.fromarray(picture.pixels).resize((width, height)), corner)
    return strip
