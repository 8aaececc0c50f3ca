"""Test accuracy against the number of examples a class, with a panel for each dataset."""

import math
from pathlib import Path

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from metamargin.planning.study import Study
from metamargin.report.declaration import Row, rounded
from metamargin.report.figures.canvas import MARKERS, STYLE, colour, log_ticks, save
from metamargin.report.grid import Grid, grids
from metamargin.report.results import Estimate, grouped
from metamargin.report.summary import identify
from metamargin.storage.files import write_csv

COLUMNS = ("dataset", "method", "variant", "loss", "shot", "accuracy", "ci95")
PANELS_ACROSS = 3


@matplotlib.rc_context(STYLE)
def draw_shots(study: Study, path: Path) -> None:
    """Draw a line for each row of the tables."""
    datasets = grids(study.cells)
    across = min(PANELS_ACROSS, len(datasets))
    down = math.ceil(len(datasets) / across)
    figure = Figure(figsize=(2 + 2.9 * across, 0.5 + 2.6 * down), layout="constrained")
    lines = [*dict.fromkeys((cell.method, cell.loss) for cell in study.cells)]
    points: list[Row] = []
    legend: dict[str, Artist] = {}
    for number, (name, grid) in enumerate(datasets.items(), 1):
        axes = figure.add_subplot(down, across, number)
        axes.set(title=study.datasets[name].title, xlabel="Shots", ylabel="Test accuracy (%)")
        points += _panel(axes, grid, lines)
        handles, labels = axes.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend, loc="outside right center", frameon=False)
    write_csv(path.with_suffix(".csv"), COLUMNS, map(rounded, points))
    notes = dict.fromkeys(note for grid in datasets.values() for note in grid.notes(brief=True))
    save(figure, ["Bands are 95% intervals.", *notes], path)


def _panel(axes: Axes, grid: Grid, lines: list[tuple[str, str]]) -> list[Row]:
    """Draw one dataset, and return its points. A line's place in `lines` gives its style."""
    points = []
    for (method, loss), cells in grouped(grid.cells, lambda x: (x.method, x.loss)).items():
        by_shot = {cell.shot: cell for cell in sorted(cells, key=lambda cell: cell.shot)}
        entries = {shot: grid.entry(method, shot, loss) for shot in by_shot}
        means = {shot: entry for shot, entry in entries.items() if isinstance(entry, Estimate)}
        number = lines.index((method, loss))
        label = grid.titles[method] + (f", {grid.loss_titles[loss]}" if grid.losses[1:] else "")
        axes.plot(
            [*means],
            [mean.accuracy for mean in means.values()],
            color=colour(number),
            marker=MARKERS[number % len(MARKERS)],
            markersize=4,
            label=label,
        )
        low = [max(0, mean.accuracy - mean.ci95) for mean in means.values()]
        high = [min(100, mean.accuracy + mean.ci95) for mean in means.values()]
        axes.fill_between([*means], low, high, color=colour(number), alpha=0.12, linewidth=0)
        points += [identify(by_shot[shot], None) | vars(mean) for shot, mean in means.items()]
    log_ticks(axes, grid.shots)
    return points
