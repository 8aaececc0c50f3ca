"""What training gained over the untrained network, paired by seed and by episode."""

from metamargin.catalogue import parts_of
from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.declaration import Row, csv_file, latex_table
from metamargin.report.grid import Grid, grids
from metamargin.report.marks import mark_notes
from metamargin.report.notes import training_notes
from metamargin.report.results import Gap, estimate, grouped, results_of, subtract
from metamargin.report.tables import latex
from metamargin.report.tables.entries import by_loss, typeset
from metamargin.report.verdicts.statistics import paired
from metamargin.storage.naming import slug

COLUMNS = (
    *("dataset", "method", "variant", "loss", "shot"),
    *("untrained", "trained", "gain", "low", "high"),
)


def gain_rows(study: Study) -> list[Row]:
    """Return a row for each entry of the tables whose seeds are all in, trained and untrained."""
    return [*_gains(study).values()]


def gain_tables(study: Study) -> str:
    """Return each dataset's table of accuracies before and after training."""
    return "\n".join(_table(study, name, grid) for name, grid in grids(study.cells).items())


def _gains(study: Study) -> dict[tuple[str, str, int, str], Row]:
    trained, untrained = (
        grouped(cells, lambda cell: (cell.dataset, cell.method, cell.shot, cell.loss))
        for cells in (study.cells, study.untrained)
    )
    rows = {}
    for key, seeds in untrained.items():
        before, after = results_of(seeds), results_of(trained[key])
        if len(before) == len(after) == len(seeds):
            gain, (dataset, name, shot, loss) = paired(subtract(after, before)), key
            means = (estimate(before).accuracy, estimate(after).accuracy, gain.mean)
            values = (dataset, *parts_of(name), loss, shot, *means, *gain.interval())
            rows[key] = dict(zip(COLUMNS, values, strict=True))
    return rows


def _table(study: Study, dataset: str, grid: Grid) -> str:
    found = _gains(study)
    untrained = Grid([cell for cell in study.untrained if cell.dataset == dataset])

    def entries(method: str, shot: int, loss: str) -> list[str]:
        if row := found.get((dataset, method, shot, loss)):
            gain = rf"${row['gain']:+.2f} \pm {row['high'] - row['gain']:.2f}$"
            return [f"${row['untrained']:.2f}$", f"${row['trained']:.2f}$", gain]
        sides = (grid.entry(method, shot, loss), untrained.entry(method, shot, loss))
        return ["", "", typeset(next((each for each in sides if isinstance(each, Gap)), None))]

    paired_note = "A gain is paired on the same episodes, and has its 95% interval."
    return latex.table(
        f"Test accuracy (%) on {study.datasets[dataset].title} before and after training.",
        f"tab:{study.label}-gains-{slug(dataset)}",
        by_loss(study, grid, ["Untrained", "Trained", "Gain"], entries),
        [*training_notes(grid.cells), paired_note, *mark_notes(study, grid)],
    )


def _cells(study: Study) -> list[Cell]:
    return study.untrained and study.cells + study.untrained


REPORTS = [
    csv_file("gains", COLUMNS, gain_rows, cells=_cells, section="report/page/gains.html.j2"),
    latex_table("gains", gain_tables, cells=_cells),
]
