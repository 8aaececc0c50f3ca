"""Validation accuracy against a searched key."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.candidates import cells_with, csv_value, figure_names
from metamargin.report.declaration import Row, rounded
from metamargin.report.figures.canvas import MARKERS, STYLE, colour, log_ticks, save
from metamargin.report.headings import loss_titles
from metamargin.report.results import candidates_of, grouped, key_title, value_text
from metamargin.report.summary import identify
from metamargin.storage.files import write_csv

COLUMNS = (
    *("dataset", "method", "variant", "loss", "shot"),
    *("value", "validation_accuracy", "seed_sd"),
)


@matplotlib.rc_context(STYLE)
def draw_search(study: Study, path: Path) -> None:
    """Draw a line for each entry of the tables, with the other searched keys at their best."""
    key = figure_names(study)[path.stem.removeprefix("search-")]
    cells = cells_with(study, key)
    entries = grouped(cells, lambda cell: (cell.dataset, cell.method, cell.loss, cell.shot))
    lines = [(seeds[0], [*_points(seeds, key)]) for seeds in entries.values()]
    write_csv(path.with_suffix(".csv"), COLUMNS, (rounded(x) for _, own in lines for x in own))

    values = [*dict.fromkeys(point["value"] for _, own in lines for point in own)]
    numeric = all(isinstance(each, int | float) for each in values)
    figure = Figure(figsize=(4.2, 2.9 + 0.15 * len(lines)), layout="constrained")
    axes = figure.subplots()
    for number, (cell, points) in enumerate(lines):
        points = sorted(points, key=lambda each: each["value"]) if numeric else points
        x, y, spread = ([each[name] for each in points] for name in COLUMNS[-3:])
        style: dict[str, Any] = {
            "color": colour(number),
            "marker": MARKERS[number % len(MARKERS)],
            "markersize": 4,
        }
        label = _label(study, cell, cells)
        axes.errorbar(x, y, None if None in spread else spread, capsize=2, label=label, **style)
    if numeric and 0 < 3 * min(values) <= max(values) and len(values) <= 12:
        log_ticks(axes, values)
    elif numeric and len(values) <= 12:
        axes.set_xticks(values, map(value_text, values))
    title = key_title(key)
    axes.set(xlabel=title if key == "rho" else title.capitalize(), ylabel="Validation accuracy (%)")
    axes.margins(0.08, 0.12)
    figure.legend(loc="outside upper center", frameon=False)
    bars = "Bars are standard deviations over seeds." if len(study.seeds) > 1 else ""
    others = "Other searched settings are at their best." if len(cells[0].points[0]) > 1 else ""
    save(figure, [bars, others], path)


def _points(seeds: Sequence[Cell], key: str) -> Iterator[Row]:
    results = [each for cell in seeds for each in candidates_of(cell) if key in each.point]
    for value, own in grouped(results, lambda each: csv_value(each.point[key])).items():
        best = max(
            (
                [
                    max(each.record["validation_accuracy"] for each in rhos)
                    for rhos in grouped(point, lambda each: each.cell.seed).values()
                ]
                for point in grouped(own, lambda each: repr(each.point)).values()
            ),
            key=fmean,
        )
        found = {"validation_accuracy": fmean(best), "seed_sd": stdev(best) if best[1:] else None}
        yield identify(seeds[0], None) | {"value": value} | found


def _label(study: Study, cell: Cell, cells: Sequence[Cell]) -> str:
    """Name a line by its method and loss, and by whatever else differs among the lines."""
    words = [cell.info.title, *loss_titles(study, cell)]
    if any(other.shot != cell.shot for other in cells):
        words.append(f"{cell.shot}-shot")
    if any(other.dataset != cell.dataset for other in cells):
        words.append(study.datasets[cell.dataset].title)
    return ", ".join(words)
