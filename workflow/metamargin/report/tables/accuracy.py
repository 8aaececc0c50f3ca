"""A dataset's accuracies, in the paper's layout: methods down, shots and losses across."""

from pathlib import Path

from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.declaration import Report
from metamargin.report.grid import Grid
from metamargin.report.notes import training_notes
from metamargin.report.results import grouped
from metamargin.report.tables import latex
from metamargin.report.tables.comparisons import BASELINE, CHALLENGER, compare
from metamargin.report.tables.entries import method_label, typeset
from metamargin.storage.files import write_text

#: More columns of accuracies than this overflow a page, so they continue below.
MOST_COLUMNS = 6
WINNERS = {"better": CHALLENGER, "worse": BASELINE}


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
    try:
        winners = {(*key, WINNERS.get(row["verdict"])) for key, row in compare(dataset).items()}
        tested = {BASELINE, CHALLENGER} <= {*grid.losses}
    except ModuleNotFoundError:  # a failed study gets its accuracies even where there is no SciPy
        winners, tested = set(), False
    tabulars = []
    for start in range(0, len(grid.shots), across):
        shots = grid.shots[start : start + across]
        rows = [
            [method_label(info)]
            + [
                typeset(grid.entry(method, shot, loss), bold=(method, shot, loss) in winners)
                for shot in shots
                for loss in grid.losses
            ]
            for method, info in grid.methods.items()
        ]
        groups = [(f"{settings['way']}-way {shot}-shot", losses) for shot in shots]
        tabulars.append(latex.tabular(["Method"], groups, [rows]))

    seeds = f" and {len(grid.seeds)} seeds" if len(grid.seeds) > 1 else ""
    caption = (
        f"Test accuracy (%) on {study.datasets[shown[0].dataset].title}: the mean over "
        f"{settings['test_episodes']:,} episodes{seeds}, with its 95% interval."
    )
    whole = len(grid.cells) == len(grid.methods) * len(grid.shots) * len(losses) * len(grid.seeds)
    spreads, better = grid.seed_spreads(), "loss" if seeds else "of two models"
    notes = [
        *training_notes(grid.cells),
        "Intervals cover the draw of episodes from these images, not the luck of a training run.",
        f"Between seeds, the standard deviation is at most {max(spreads):.2f}." if spreads else "",
        f"Bold marks the better {better}, where a corrected paired test finds one."
        if tested
        else "",
        "" if whole else "A dash marks a setting that the study leaves out.",
        grid.dagger_note,
    ]
    write_text(path, latex.table(caption, f"tab:{study.label}-{path.stem}", tabulars, notes))


def _cells(study: Study) -> dict[str, list[Cell]]:
    return {number: dataset for number, (_, dataset) in layout(study).items()}


REPORTS = [Report("tables/table{}.tex", write_table, _cells, varies="[0-9]+")]
