"""glyphs: a dataset that needs no download, drawn from the typefaces that Matplotlib installs.

A class is a character. An example is one typeface's version of it, in a random pose and
colours, over clutter.
"""

import math
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageDraw, ImageFont

from metamargin.data.store import write_arrays

# No two look alike. They are dealt to the parts in turn, so that each gets every alphabet.
CHARACTERS = (
    "ABCDEFGHJKLMNPQRSTUVWXYZ"
    "abdefghikmnqrty"
    "234578"
    "ΓΔΘΞΠΣΦΨΩ"
    "αδεζλμξπσφω"
    "БДЖИЛЦЧШЪЫЭЮЯ"
    "#$%&?@£¥§¶±÷ÆÞß¿"
    "∞√∂∫≠≤≈→↔↑"
)
DEAL = ("train", "validation", "train", "test", "train")
TYPEFACES = (
    *(f"DejaVuSans{style}" for style in ("", "-Bold", "-Oblique", "-BoldOblique")),
    *(f"DejaVuSansMono{style}" for style in ("", "-Bold", "-Oblique", "-BoldOblique")),
    *(f"DejaVuSerif{style}" for style in ("", "-Bold", "-Italic", "-BoldItalic")),
    *(f"STIXGeneral{style}" for style in ("", "Bol", "Italic", "BolIta")),
)
EXAMPLES = 60
#: The side on which an example is drawn before it is shrunk, which smooths its edges.
CANVAS = 96


def write_glyphs(folder: Path, side: int) -> None:
    fonts = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    paths = [fonts / f"{name}.ttf" for name in TYPEFACES]
    coverage = {path: FT2Font(str(path)).get_charmap() for path in paths if path.exists()}
    classes, parts = {}, {}
    for number, character in enumerate(CHARACTERS):
        shapes = [_shape(character, path) for path in coverage if ord(character) in coverage[path]]
        random = np.random.default_rng(ord(character))
        name = f"U+{ord(character):04X}"
        examples = [_example(shapes[i % len(shapes)], side, random) for i in range(EXAMPLES)]
        classes[name], parts[name] = np.stack(examples), DEAL[number % len(DEAL)]
    write_arrays(folder, classes, parts)


def _shape(character: str, typeface: Path) -> Image.Image:
    """The character as a mask, cropped to its ink."""
    font = ImageFont.truetype(typeface, CANVAS // 2 + 16, layout_engine=ImageFont.Layout.BASIC)
    mask = Image.new("L", (2 * CANVAS, 2 * CANVAS))
    ImageDraw.Draw(mask).text((CANVAS, CANVAS), character, fill=255, font=font, anchor="mm")
    return mask.crop(mask.getbbox())


def _example(shape: Image.Image, side: int, random: np.random.Generator) -> np.ndarray:
    def colour(low: int, high: int) -> tuple[int, ...]:
        return tuple(random.integers(low, high, 3).tolist())

    picture = Image.new("RGB", (CANVAS, CANVAS), colour(0, 140))
    pen = ImageDraw.Draw(picture)
    for _ in range(3):
        x, y, radius = *random.uniform(0, CANVAS, 2), random.uniform(0.1, 0.3) * CANVAS
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=colour(0, 140))
    for _ in range(2):
        pen.line(random.uniform(0, CANVAS, 4).tolist(), fill=colour(60, 220), width=2)
    picture.paste(colour(130, 256), mask=_posed(shape, random))
    return np.asarray(picture.resize((side, side), Image.Resampling.BILINEAR))


def _posed(shape: Image.Image, random: np.random.Generator) -> Image.Image:
    angle = math.radians(random.uniform(-15, 15))
    zoom = random.uniform(0.5, 0.7, 2) * CANVAS / max(shape.size)
    centre = CANVAS * random.uniform(0.42, 0.58, 2)
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    # Pillow wants the map from the canvas back to the shape.
    linear = turn / zoom[:, None]
    offset = np.array(shape.size) / 2 - linear @ centre
    matrix = np.column_stack([linear, offset]).ravel().tolist()
    return shape.transform(
        (CANVAS, CANVAS), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
    )
