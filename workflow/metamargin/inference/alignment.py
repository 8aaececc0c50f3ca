"""Pictures of which regions of a query a model matches with which regions of an example."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from metamargin.report.figures.canvas import STYLE
from metamargin.storage.files import atomic

PAIRS = 5
#: Between the two images, as a share of their side.
GAP = 0.06


@dataclass(frozen=True)
class Alignment:
    """How the regions of a query match those of one support example."""

    #: The class of the example.
    label: str
    #: The query and then the example: uint8 (side, side, 3), cropped as the network sees them.
    images: Sequence[np.ndarray]
    #: The norms of their region vectors, row by row.
    norms: Sequence[np.ndarray]
    #: (query regions, example regions), before and after attention.
    relations: np.ndarray
    attended: np.ndarray
    #: The share of an image's side that the regions span, about its middle.
    span: float

    @property
    def grid(self) -> int:
        """Return the number of regions along an image's side."""
        return math.isqrt(len(self.relations))

    def best_pairs(self) -> list[tuple[int, int]]:
        """Return the (query region, example region) pairs that weigh most, best first."""
        order = np.argsort(-self.attended, axis=None, kind="stable")[:PAIRS]
        return [divmod(index, self.attended.shape[1]) for index in order.tolist()]

    def centre(self, region: int) -> np.ndarray:
        """Return a region's (x, y) from the image's top left, as fractions of its side."""
        row, column = divmod(region, self.grid)
        return 0.5 + self.span * ((np.array([column, row]) + 0.5) / self.grid - 0.5)


def draw(rows: Sequence[tuple[str, Alignment]], path: Path, note: str = "") -> None:
    """Write a PNG file with a row for each pair of a query's name and its alignment."""
    with matplotlib.rc_context(STYLE | {"axes.grid": False}):
        figure = Figure(figsize=(11, 2.3 * len(rows) + 0.5), layout="constrained")
        panels = figure.subplots(len(rows), 5, squeeze=False, width_ratios=[2 + GAP, 1, 1, 1, 1])
        for (query, alignment), (pair, *maps, before, after) in zip(rows, panels, strict=True):
            _join(pair, alignment)
            for place, name in (("left", query), ("right", alignment.label)):
                pair.set_title("\n".join(textwrap.wrap(name, 27)[:2]), loc=place, fontsize=8)
            for side, axes in enumerate(maps):
                _strengths(axes, alignment, side)
            _matrix(before, alignment.relations, "Relations")
            _matrix(after, alignment.attended, "With attention")
        key = (
            f"Lines join the {PAIRS} pairs of regions with the largest weighted entries; "
            "the thickest is the largest. A region also sees its surroundings."
        )
        figure.supxlabel(textwrap.fill(f"{note} {key}".strip(), 190), fontsize=9, color="0.3")
        with atomic(path) as temporary:
            figure.savefig(temporary, format="png", dpi=130)


def _join(axes: Axes, alignment: Alignment) -> None:
    for left, image in zip((0, 1 + GAP), alignment.images, strict=True):
        axes.imshow(image, extent=(left, left + 1, 1, 0))
    side, colours = alignment.span / alignment.grid, [f"C{number}" for number in range(PAIRS)]
    for rank, (query, example) in reversed(list(enumerate(alignment.best_pairs()))):
        ends = np.stack([alignment.centre(query), alignment.centre(example)])
        ends[1, 0] += 1 + GAP
        axes.plot(*ends.T, color=colours[rank], linewidth=2.4 - 0.35 * rank, marker=".")
        for x, y in ends - side / 2:
            axes.add_patch(Rectangle((x, y), side, side, fill=False, color="w", linewidth=0.9))
    axes.set(xlim=(0, 2 + GAP), ylim=(1, 0))
    axes.set_axis_off()


def _strengths(axes: Axes, alignment: Alignment, side: int) -> None:
    low, high = 0.5 - alignment.span / 2, 0.5 + alignment.span / 2
    norms = alignment.norms[side].reshape(alignment.grid, -1)
    axes.imshow(alignment.images[side].mean(2), cmap="gray", extent=(0, 1, 1, 0))
    axes.imshow(norms, cmap="inferno", alpha=0.6, extent=(low, high, high, low))
    axes.set(xlim=(0, 1), ylim=(1, 0), title=f"{('Query', 'Example')[side]}'s region norms")
    axes.set_axis_off()


def _matrix(axes: Axes, matrix: np.ndarray, title: str) -> None:
    axes.imshow(matrix, cmap="viridis")
    extent = f"{matrix.min():.2g} to {matrix.max():.2g}".replace("-", "−")
    axes.set(title=f"{title}: {extent}", xticks=[], yticks=[])
    axes.set(xlabel="Example's regions", ylabel="Query's regions")
