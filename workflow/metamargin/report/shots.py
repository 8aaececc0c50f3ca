"""The figure of accuracy against shots, for a study that tests all classes at once."""

from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.declaration import figure


def _cells(study: Study) -> list[Cell]:
    return [cell for cell in study.cells if cell.row.protocol.by_image]


REPORTS = [figure("shots", "report.figures.shots:draw_shots", cells=_cells)]
