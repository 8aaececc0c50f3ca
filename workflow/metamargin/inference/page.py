"""An assessment as one HTML page, with thumbnails of the examples that went wrong."""

import base64
import io
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import jinja2
from PIL import Image

from metamargin.data.decode import Levels, decode
from metamargin.inference.assessment import SUSPECT_ODDS, Assessment, Mistake, suspects
from metamargin.inference.images import Named
from metamargin.storage.files import write_text

THUMBNAIL = 160
#: The most that the page shows of each: classes in a matrix, confusions, images of one confusion,
#: and images beside a suspect.
MATRIX_CLASSES, CONFUSIONS, CONFUSED_IMAGES, TYPICAL_IMAGES = 20, 10, 8, 3


def write_page(
    path: Path,
    found: Assessment,
    wrong: Sequence[Mistake],
    classes: Mapping[str, Sequence[Named]],
    levels: Levels | None,
) -> None:
    """Write the page, which holds its pictures. A mistake's row counts through `classes`."""
    images = [image for examples in classes.values() for image in examples]
    own_class = [name for name, examples in classes.items() for _ in examples]
    predicted = {mistake.row: mistake.predicted for mistake in wrong}
    # The rows of each class's examples, by the class that they were taken for.
    rows: dict[str, dict[str, list[int]]] = {name: {} for name in classes}
    for row, name in enumerate(own_class):
        rows[name].setdefault(predicted.get(row, name), []).append(row)

    def typical(name: str, but: int) -> list[int]:
        """Return some of a class's rows, those that were labelled rightly first."""
        others = [row for group in rows[name].values() for row in group if row != but]
        return sorted(others, key=predicted.__contains__)[:TYPICAL_IMAGES]

    template = Path(__file__).with_name("page.html.j2").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        found=found,
        rows=rows,
        files=[name for name, _ in images],
        suspects=suspects(wrong),
        suspect_odds=SUSPECT_ODDS,
        confusions=found.confusions[:CONFUSIONS],
        confused_images=CONFUSED_IMAGES,
        has_matrix=len(classes) <= MATRIX_CLASSES,
        typical=typical,
        thumbnail=cache(lambda row: _thumbnail(images[row], levels)),
    )
    write_text(path, page)


def _thumbnail(image: Named, levels: Levels | None) -> str:
    """Return a data URL of a small copy, in the image's own proportions."""
    name, data = image
    square, size = decode(data, name, THUMBNAIL, levels)
    width, height = (max(1, side * THUMBNAIL // max(size)) for side in size)
    content = io.BytesIO()
    Image.fromarray(square).resize((width, height)).save(content, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
