"""A dataset's accuracies, in the paper's layout: methods down, shots and losses across."""

from pathlib import Path

from metamargin.papers import shows_bounds
from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report import contests
from metamargin.report.declaration import Report, write_tables
from metamargin.report.grid import Grid
from metamargin.report.headings import episodes_title, loss_titles, task_title
from metamargin.report.results import grouped
from metamargin.report.tables.table import Entry, Group, Table, accuracy_entry

#: More columns of accuracies than this overflow a page, so they continue below.
MOST_COLUMNS = 6


def layout(study: Study) -> dict[str, tuple[list[Cell], list[Cell]]]:
    """Return, by table number, the cells that it shows and all those of its dataset.

    A cross-domain dataset first gets a table of its smallest shot alone. Its bold type follows the
    verdicts on the whole dataset.
    """
    tables = []
    for name, cells in grouped(study.cells, lambda cell: cell.dataset).items():
        shots = {cell.shot for cell in cells}
        if study.datasets[name].cross_domain and len(shots) > 1:
            tables.append(([cell for cell in cells if cell.shot == min(shots)], cells))
        tables.append((cells, cells))
    return {str(number): table for number, table in enumerate(tables, 1)}


def accuracy_table(study: Study, number: str) -> Table:
    """Return the table of accuracies that has this number in `layout`."""
    shown, dataset = layout(study)[number]
    grid, by_seed = Grid(shown, dagger=shows_bounds(study)), study.interval == "seeds"
    try:
        winners, bold = contests.winners(study, dataset), contests.bold_note(study, dataset)
    except ModuleNotFoundError:  # a failed study gets its accuracies even where there is no SciPy
        winners, bold = set(), ""

    def entry(method: str, shot: int, loss: str) -> Entry:
        found = grid.entry(method, shot, loss, by_seed=by_seed)
        return accuracy_entry(found, bold=(method, shot, loss) in winners)

    rows = [
        [title, *(entry(method, shot, loss) for shot in grid.shots for loss in grid.losses)]
        for method, title in grid.titles.items()
    ]
    groups = [Group(task_title(study, shot), [*grid.loss_titles.values()]) for shot in grid.shots]
    if len(grid.losses) == 1:  # which then needs no heading
        groups = [Group("", [task_title(study, shot)]) for shot in grid.shots]
    seeds = f" and {len(grid.seeds)} seeds" if len(grid.seeds) > 1 else ""
    spread = "the standard deviation over seeds" if by_seed else "its 95% interval"
    caption = (
        f"Test accuracy (%) on {study.datasets[shown[0].dataset].title}: the mean over "
        f"{episodes_title(study)}{seeds}, with {spread}."
    )
    notes = [*_loss_note(study, grid), *grid.notes(), "" if by_seed else grid.interval_note, bold]
    if any(None in row for row in rows):
        notes.append("A dash marks a setting that the study leaves out.")
    across = max(1, MOST_COLUMNS // len(grid.losses))
    return Table(f"table{number}", caption, ["Method"], groups, [rows], notes, across)


def _loss_note(study: Study, grid: Grid) -> list[str]:
    """Name a table's one loss, which has no heading."""
    if len(grid.losses) > 1:
        return []
    return [f"Loss: {title}." for title in loss_titles(study, grid.cells[0])]


def _write(study: Study, path: Path) -> None:
    write_tables(study, path, [accuracy_table(study, path.stem.removeprefix("table"))])


def _cells(study: Study) -> dict[str, list[Cell]]:
    return {number: dataset for number, (_, dataset) in layout(study).items()}


def _whole_tables(study: Study) -> list[Table]:
    numbers = (number for number, (shown, dataset) in layout(study).items() if shown is dataset)
    return [accuracy_table(study, number) for number in numbers]


REPORTS = [
    Report("tables/table{}.tex", _write, _cells, "[0-9]+", heading="Accuracy", tables=_whole_tables)
]
