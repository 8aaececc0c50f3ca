"""A dataset's accuracies, in the paper's layout: methods down, shots and losses across."""

from pathlib import Path

from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report import contests
from metamargin.report.declaration import Report
from metamargin.report.grid import Grid
from metamargin.report.marks import mark_notes, marked_title
from metamargin.report.notes import training_notes
from metamargin.report.results import grouped
from metamargin.report.tables import latex
from metamargin.report.tables.entries import typeset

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


def write_table(study: Study, path: Path) -> None:
    """Write the table of accuracies whose number `path` has."""
    shown, dataset = layout(study)[path.stem.removeprefix("table")]
    grid, settings = Grid(shown), study.settings
    losses = [*map(latex.escape, grid.loss_titles.values())]
    across = max(1, MOST_COLUMNS // len(losses))
    by_seed = settings.get("interval") == "seeds"
    try:
        winners, bold = contests.winners(study, dataset), contests.bold_note(study, dataset)
    except ModuleNotFoundError:  # a failed study gets its accuracies even where there is no SciPy
        winners, bold = set(), ""
    tabulars = []
    for start in range(0, len(grid.shots), across):
        shots = grid.shots[start : start + across]
        rows = [
            [latex.escape(marked_title(study, info))]
            + [
                typeset(
                    grid.entry(method, shot, loss, by_seed=by_seed),
                    bold=(method, shot, loss) in winners,
                )
                for shot in shots
                for loss in grid.losses
            ]
            for method, info in grid.methods.items()
        ]
        groups = [(f"{settings['way']}-way {shot}-shot", losses) for shot in shots]
        tabulars.append(latex.tabular(["Method"], groups, [rows]))

    seeds = f" and {len(grid.seeds)} seeds" if len(grid.seeds) > 1 else ""
    spread = "the standard deviation over seeds" if by_seed else "its 95% interval"
    caption = (
        f"Test accuracy (%) on {study.datasets[shown[0].dataset].title}: the mean over "
        f"{settings['test_episodes']:,} episodes{seeds}, with {spread}."
    )
    whole = len(grid.cells) == len(grid.methods) * len(grid.shots) * len(losses) * len(grid.seeds)
    notes = [
        *training_notes(grid.cells),
        "" if by_seed else grid.interval_note,
        bold,
        "" if whole else "A dash marks a setting that the study leaves out.",
        *mark_notes(study, grid),
    ]
    latex.save(path, latex.table(caption, f"tab:{study.label}-{path.stem}", tabulars, notes))


def _cells(study: Study) -> dict[str, list[Cell]]:
    return {number: dataset for number, (_, dataset) in layout(study).items()}


REPORTS = [Report("tables/table{}.tex", write_table, _cells, varies="[0-9]+")]
