"""The bounds in a study's reports: bounds.csv, the tables, two figures and a part of the page."""

from functools import partial
from itertools import chain
from typing import Any

from metamargin.report.declaration import csv_file, figure, latex_table
from metamargin.report.paper import shows_bounds
from metamargin.theory.reports.rows import COLUMNS, bound_rows, measured_cells
from metamargin.theory.reports.tables import bound_tables

_SECTION, _DRAW = "theory/reports/bounds.html.j2", "theory.reports.figures:draw_"
_MEASURED: dict[str, Any] = {"needs_measurements": True, "shown": shows_bounds}
_figure = partial(figure, needs_measurements=True, shown=shows_bounds)
REPORTS = [
    csv_file("bounds", COLUMNS, bound_rows, **_MEASURED, section=_SECTION, after_figures=True),
    latex_table("bounds", bound_tables, **_MEASURED),
    _figure(
        "theory", f"{_DRAW}theory", cells=lambda study: [*chain(*study.theory_sweeps.values())]
    ),
    _figure("margins", f"{_DRAW}margins", cells=measured_cells),
]
