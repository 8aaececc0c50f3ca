"""The page's pictures, as data addresses."""

import base64
import io
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter
from PIL import Image

from metamargin.data.episodes import Episodes
from metamargin.data.splits import ClassSubset, Split
from metamargin.report.figures.canvas import STYLE, colour
from metamargin.report.results import Result, grouped

THUMBNAIL = 96
PIXELS_PER_INCH = 125
SHOWN_CLASSES, SHOWN_IMAGES = 5, 5


def address(content: bytes, kind: str) -> str:
    """Return an image's bytes as a data URL."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def figure(path: Path) -> dict[str, Any]:
    """Return a PNG file's address, and the width at which its type is as large as the page's."""
    with Image.open(path) as image:
        width = round(PIXELS_PER_INCH * image.width / image.info["dpi"][0])
    return {"address": address(path.read_bytes(), "png"), "width": width}


def thumbnails(subset: ClassSubset, rows: Sequence[int] | np.ndarray) -> list[str]:
    """Return the addresses of small copies of some stored images."""
    found = []
    for row in rows:
        image, buffer = Image.fromarray(subset.store.images[row]), io.BytesIO()
        image.thumbnail((THUMBNAIL, THUMBNAIL))
        image.save(buffer, "JPEG", quality=88)
        found.append(address(buffer.getvalue(), "jpeg"))
    return found


def gallery(result: Result) -> dict[str, Any]:
    """Return a result's first test episode, and the classes that its model confuses most."""
    test = result.evaluation.test
    subset = Split.open(Path(test.dataset.split)).subsets["test"]
    classes, names = Episodes.load(Path(test.path)).first_by_class(), result.class_names
    episode = [
        {
            "name": names.get(name := subset.class_of(support[0]), name),
            "support": thumbnails(subset, support[:SHOWN_IMAGES]),
            "queries": thumbnails(subset, queries[:SHOWN_IMAGES]),
        }
        for support, queries in islice(classes, SHOWN_CLASSES)
    ]
    confusions = [
        pair
        | {key: names.get(pair[key], pair[key]) for key in ("class", "taken_for")}
        | {key: thumbnails(subset, pair[key]) for key in ("rows", "others")}
        for pair in result.record["confusions"]
    ]
    return {"episode": episode, "confusions": confusions, "test": test}


def learning_curves(results: Sequence[Result]) -> list[tuple[str, str]]:
    """Return a title and a picture for each method that has a curve of its own."""
    trained = [result for result in results if result.record["training"]["curve"]]
    own = {result.evaluation.training.folder for result in trained if not result.evaluation.head}
    trained = [
        x for x in trained if not (x.evaluation.head and x.evaluation.training.folder in own)
    ]
    methods = grouped(
        trained,
        lambda x: (x.evaluation.training.run.info if x.evaluation.head else x.cell.info).title,
    )
    with matplotlib.rc_context(STYLE):
        return [(title, _curves(runs)) for title, runs in methods.items()]


def _curves(results: Sequence[Result]) -> str:
    """A colour is a loss at a shot, and a pattern of dashes is a seed."""
    runs = {result.evaluation.training.folder: result for result in results}.values()
    seeds = sorted({result.cell.seed for result in runs})
    figure = Figure(figsize=(8, 2.9), layout="constrained")
    left, right = figure.subplots(1, 2)
    keys: dict[str, Line2D] = {}
    for result in runs:
        curve, run = result.record["training"]["curve"], result.evaluation.training.run
        label = result.cell.loss_info.title + (f", {run.shot}-shot" if run.validate_every else "")
        key = keys.setdefault(label, Line2D([], [], color=colour(len(keys))))
        accuracy = "validation_accuracy" if run.shot else "accuracy"
        for axes, column in ((left, "loss"), (right, accuracy)):
            axes.plot(
                *([point[name] for point in curve] for name in ("step", column)),
                color=key.get_color(),
                dashes=_dashes(seeds.index(result.cell.seed)),
                marker="." if len(curve) < 30 else "",
                linewidth=1.2,
            )
            axes.set(xlabel="Step")
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        right.set(ylabel=f"{'Validation' if run.shot else 'Training'} accuracy (%)")
    for number, seed in enumerate(seeds if len(seeds) > 1 else []):
        keys[f"Seed {seed}"] = Line2D([], [], color="0.3", dashes=_dashes(number))
    left.set(ylabel="Training loss")
    low, high = left.dataLim.intervaly
    if 0 < 20 * low < high:
        left.set(yscale="log")
        left.yaxis.set_major_formatter("{x:g}")
        left.yaxis.set_minor_formatter(NullFormatter())
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=4, frameon=False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150)
    return address(buffer.getvalue(), "png")


def _dashes(number: int) -> list[float]:
    """Return a solid line, then dashes, then dots, then a dash with ever more dots."""
    first: list[list[float]] = [[1, 0], [5, 2], [1, 1.5]]
    return first[number] if number < len(first) else [5, 1.5, *[1, 1.5] * (number - 2)]
