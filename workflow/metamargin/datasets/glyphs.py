"""glyphs: a dataset that needs no download, drawn from the typefaces that Matplotlib installs.

A class is a character. An example is one typeface's version of it, in a random pose and
colours, over clutter.
"""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metamargin.datasets.base import Benchmark, PerSplit

if TYPE_CHECKING:
    from numpy.random import Generator
    from PIL.Image import Image

# No two look alike. They are dealt to the splits in turn, so that each gets every alphabet.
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


class Glyphs(Benchmark):
    """The demo's dataset."""

    settings = {"store_size": 32}
    classes = PerSplit(62, 21, 21)
    images = PerSplit(*(EXAMPLES * count for count in classes))
    edition = 1

    def caveats(self, facts: Mapping[str, Any]) -> Iterator[str]:
        """Yield that results on glyphs are a demonstration."""
        yield "A demonstration on rendered glyphs, not a benchmark."

    def draw(self, folder: Path, side: int) -> None:
        """Draw every example into a store. If they come out differently, raise `edition`."""
        import matplotlib
        import numpy as np
        from matplotlib.ft2font import FT2Font

        from metamargin.data.store import write_arrays

        paths = [Path(matplotlib.get_data_path(), f"fonts/ttf/{name}.ttf") for name in TYPEFACES]
        fonts = {path: FT2Font(str(path)).get_charmap() for path in paths if path.exists()}
        classes, splits = {}, {}
        for number, character in enumerate(CHARACTERS):
            shapes = [_shape(character, path) for path in fonts if ord(character) in fonts[path]]
            random = np.random.default_rng(ord(character))
            name = f"U+{ord(character):04X}"
            examples = [_example(shapes[i % len(shapes)], side, random) for i in range(EXAMPLES)]
            classes[name], splits[name] = np.array(examples), DEAL[number % len(DEAL)]
        write_arrays(folder, classes, splits)


def _shape(character: str, typeface: Path) -> "Image":
    """Return the character as a mask, cropped to its ink."""
    from PIL import Image, ImageDraw, ImageFont

    font = ImageFont.truetype(typeface, CANVAS // 2 + 16, layout_engine=ImageFont.Layout.BASIC)
    mask = Image.new("L", (2 * CANVAS, 2 * CANVAS))
    ImageDraw.Draw(mask).text((CANVAS, CANVAS), character, fill=255, font=font, anchor="mm")
    return mask.crop(mask.getbbox())


def _example(shape: "Image", side: int, random: "Generator") -> "Image":
    import numpy as np
    from PIL import Image, ImageDraw

    def colour(low: int, high: int) -> tuple[int, ...]:
        return tuple(random.integers(low, high, 3).tolist())

    picture = Image.new("RGB", (CANVAS, CANVAS), colour(0, 140))
    pen = ImageDraw.Draw(picture)
    for _ in range(3):
        x, y, radius = *random.uniform(0, CANVAS, 2), random.uniform(0.1, 0.3) * CANVAS
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=colour(0, 140))
    for _ in range(2):
        pen.line(random.uniform(0, CANVAS, 4).tolist(), fill=colour(60, 220), width=2)
    ink = colour(130, 256)
    angle = math.radians(random.uniform(-15, 15))
    zoom = random.uniform(0.5, 0.7, 2) * CANVAS / max(shape.size)
    centre = CANVAS * random.uniform(0.42, 0.58, 2)
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    # Pillow wants the map from the canvas back to the shape.
    linear = turn / zoom[:, None]
    matrix = np.column_stack([linear, np.array(shape.size) / 2 - linear @ centre]).ravel().tolist()
    posed = shape.transform(picture.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    picture.paste(ink, mask=posed)
    return picture.resize((side, side), Image.Resampling.BILINEAR)
