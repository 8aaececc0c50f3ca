"""Our accuracies beside the published ones, which never stand in for ours."""

from metamargin.papers import shows_bounds
from metamargin.papers.guan2020.others import others_in, others_tables
from metamargin.papers.guan2020.paper import PAPER, published
from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.grid import Grid, grids
from metamargin.report.notes import data_notes
from metamargin.report.results import Estimate
from metamargin.report.tables.layouts import table_by_loss
from metamargin.report.tables.table import Entry, Number, Table, accuracy_entry

#: Reruns and reimplementations differ by about this many points.
TOLERANCE = 2
DATASETS = {dataset for dataset, *_ in published()}


def cells_of(study: Study) -> list[Cell]:
    """Return the cells on datasets with published accuracies, but for another paper's methods."""
    datasets = DATASETS | {row["dataset"] for row in others_in(study)}
    rows = [row for row in {cell.method for cell in study.cells} if PAPER.concerns(study, row)]
    even = (cell for cell in study.cells if cell.row.protocol.fixed_shape)
    return [cell for cell in even if cell.dataset in datasets and cell.method in rows]


def published_tables(study: Study) -> list[Table]:
    """Return each dataset's table of our accuracies beside the published ones."""
    datasets = grids(cells_of(study), dagger=shows_bounds(study))
    own = (_table(study, name, grid) for name, grid in datasets.items() if name in DATASETS)
    return [*own, *others_tables(study)]


def _table(study: Study, dataset: str, grid: Grid) -> Table:
    other_data, quoted = data_notes(grid.results), PAPER.published(study, dataset)
    other_recipe = {
        method: PAPER.differences(cell for cell in grid.cells if cell.method == method)
        for method in grid.methods
    }

    def entries(method: str, shot: int, loss: str) -> list[Entry]:
        ours = grid.entry(method, shot, loss)
        theirs = quoted.get((method, shot, loss))
        gap: Entry = ""
        if isinstance(ours, Estimate) and theirs:
            points = ours.accuracy - theirs.accuracy
            flagged = abs(points) > TOLERANCE and not other_data and not other_recipe[method]
            gap = Number(points, format="+.2f", mark="*" if flagged else "")
        return [accuracy_entry(ours), accuracy_entry(theirs), gap]

    notes = ["Published accuracies are quoted from Guan et al. (2020).", *grid.notes()]
    if differences := PAPER.differences(grid.cells):
        notes.append(f"The recipe is not the paper's: {differences}.")
    if other_data or differences:
        notes.append("Where data or recipe differ, a difference is no test of the paper.")
    if not other_data and not all(other_recipe.values()):
        notes.append(f"* marks a difference of more than {TOLERANCE} points.")
    title = study.datasets[dataset].title
    return table_by_loss(
        study,
        grid,
        ["Ours", "Published", "Difference"],
        entries,
        name=f"published-{dataset}",
        caption=f"Our test accuracy (%) on {title} beside the published ones.",
        notes=notes,
    )
