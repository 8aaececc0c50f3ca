"""The bounds in a study's reports: bounds.csv, the tables and two figures."""

from functools import partial
from itertools import chain
from typing import Any

from metamargin.papers import shows_bounds
from metamargin.report.declaration import csv_file, figure, table_file
from metamargin.theory.reports.rows import COLUMNS, bound_rows, measured_cells
from metamargin.theory.reports.tables import bound_tables

_DRAW = "theory.reports.figures:draw_"
_MEASURED: dict[str, Any] = {"needs_measurements": True, "shown": shows_bounds}
_figure = partial(figure, needs_measurements=True, shown=shows_bounds)
REPORTS = [
    csv_file("bounds", COLUMNS, bound_rows, **_MEASURED),
    table_file("bounds", bound_tables, "Bounds", **_MEASURED, after_figures=True),
    _figure(
        "theory", f"{_DRAW}theory", cells=lambda study: [*chain(*study.theory_sweeps.values())]
    ),
    _figure("margins", f"{_DRAW}margins", cells=measured_cells),
]
