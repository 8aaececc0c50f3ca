"""What all figures share: their style, and how they are written."""

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from metamargin.storage.files import atomic

STYLE = {
    **sns.axes_style("ticks"),
    **sns.plotting_context("paper"),
    "font.family": "STIXGeneral",
    "axes.grid": True,
    "grid.color": "0.92",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
}
MARKERS = "osD^v<>P"
#: Characters of a footnote that fit in an inch.
NOTE_DENSITY = 22.5


def log_ticks(axes: Axes, values: Sequence[float]) -> None:
    """Make the x axis logarithmic, with a tick at each value."""
    axes.set(xscale="log")
    axes.set_xticks(values, [f"{value:g}" for value in values])
    axes.xaxis.set_minor_locator(NullLocator())


def save(figure: Figure, notes: Iterable[str], stem: Path) -> None:
    """Write a figure as PDF and PNG, with no date, so that equal results give equal bytes."""
    footnote = textwrap.fill(" ".join(notes), round(NOTE_DENSITY * figure.get_figwidth()))
    figure.supxlabel(footnote, fontsize=7, color="0.3")
    for kind, metadata in (("pdf", {"CreationDate": None}), ("png", {})):
        with atomic(stem.with_suffix(f".{kind}")) as temporary:
            figure.savefig(temporary, format=kind, dpi=250, metadata=metadata)
