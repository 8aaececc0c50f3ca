"""What all figures share: their style, and how they are written."""

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from metamargin.report.declaration import bare
from metamargin.storage.files import atomic, readable

STYLE: dict[Any, Any] = {
    **matplotlib.style.library["seaborn-v0_8-ticks"],
    **matplotlib.style.library["seaborn-v0_8-paper"],
    **dict.fromkeys(("axes.labelsize", "axes.titlesize"), 9.6),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), 8.8),
    "font.family": "STIXGeneral",
    "axes.grid": True,
    "grid.color": "0.92",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
}
#: Okabe and Ito's.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000", "#999999")
MARKERS = "osD^v<>P"
#: Characters of a footnote that fit in an inch.
NOTE_DENSITY = 22.5


def colour(number: int) -> str:
    """Return one of a cycle of colours that colour-blind readers can tell apart."""
    return COLOURS[number % len(COLOURS)]


def log_ticks(axes: Axes, values: Sequence[float]) -> None:
    """Make the x axis logarithmic, with a tick at each value."""
    axes.set(xscale="log")
    axes.set_xticks(values, [f"{value:g}" for value in values])
    axes.xaxis.set_minor_locator(NullLocator())


def save(figure: Figure, notes: Iterable[str], stem: Path) -> None:
    """Write a figure as PDF and PNG, and again without its title and notes.

    No file has a date, so that equal results give equal bytes.
    """
    footnote = textwrap.fill(" ".join(notes).strip(), round(NOTE_DENSITY * figure.get_figwidth()))
    below = figure.supxlabel(readable(footnote), fontsize=7, color="0.3")
    _write(figure, stem.with_suffix(".png"))
    _write(figure, stem.with_suffix(".pdf"))
    below.set_text("")
    figure.suptitle("")
    if len(figure.axes) == 1:  # several keep their titles, which tell them apart
        figure.axes[0].set_title("")
    _write(figure, bare(stem.with_suffix(".pdf")))


def _write(figure: Figure, path: Path) -> None:
    metadata = {"CreationDate": None} if path.suffix == ".pdf" else {}
    with atomic(path) as temporary:
        figure.savefig(temporary, dpi=250, metadata=metadata)
