"""The page's pictures, as data addresses."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter
from PIL import Image

from metamargin.data.episodes import Episodes
from metamargin.data.splits import ClassSubset, Split
from metamargin.report.figures.canvas import STYLE
from metamargin.report.results import Result, grouped

THUMBNAIL = 96
PIXELS_PER_INCH = 125
SHOWN_CLASSES, SHOWN_IMAGES = 5, 5
DASHES = ("-", "--", ":", "-.")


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
    episodes = Episodes.load(Path(test.path))
    episode = [
        {
            "name": subset.class_of(rows[0]),
            "support": thumbnails(subset, rows[: test.shot][:SHOWN_IMAGES]),
            "queries": thumbnails(subset, rows[test.shot :][:SHOWN_IMAGES]),
        }
        for rows in episodes.rows[0][:SHOWN_CLASSES].tolist()
    ]
    confusions = [
        pair | {key: thumbnails(subset, pair[key]) for key in ("rows", "others")}
        for pair in result.record["confusions"]
    ]
    return {"episode": episode, "confusions": confusions, "test": test}


def learning_curves(results: Sequence[Result]) -> list[tuple[str, str]]:
    """Return a title and a picture for each method that has a curve."""
    trained = [each for each in results if each.record["training"]["curve"]]
    methods = grouped(trained, lambda each: each.cell.method)
    with matplotlib.rc_context(STYLE):
        return [(own[0].cell.info.title, _curves(own)) for own in methods.values()]


def _curves(results: Sequence[Result]) -> str:
    runs = {each.evaluation.training.folder: each for each in results}.values()
    losses = list(dict.fromkeys(each.cell.loss for each in runs))
    shots = list(dict.fromkeys(each.evaluation.training.run.shot for each in runs))
    figure = Figure(figsize=(5.2, 2.3), layout="constrained")
    left, right = figure.subplots(1, 2)
    colours, lines = sns.color_palette("colorblind", len(losses)), {}
    for each in runs:
        curve, shot = each.record["training"]["curve"], each.evaluation.training.run.shot
        key = "validation_accuracy" if shot else "accuracy"
        for axes, column in ((left, "loss"), (right, key)):
            (line,) = axes.plot(
                *([point[name] for point in curve] for name in ("step", column)),
                color=colours[losses.index(each.cell.loss)],
                linestyle=DASHES[shots.index(shot) % len(DASHES)],
                marker="." if len(curve) < 30 else "",
                linewidth=1,
            )
            axes.set(xlabel="Step")
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        lines[each.cell.loss_info.title + (f", {shot}-shot" if shot else "")] = line
        right.set(ylabel=f"{'Validation' if shot else 'Training'} accuracy (%)")
    left.set(ylabel="Training loss")
    low, high = left.dataLim.intervaly
    if 0 < 20 * low < high:
        left.set(yscale="log")
        left.yaxis.set_major_formatter("{x:g}")
        left.yaxis.set_minor_formatter(NullFormatter())
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=2, frameon=False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150)
    return address(buffer.getvalue(), "png")
