"""What training gained over the untrained network, paired by seed and by episode."""

from metamargin.catalogue import parts_of
from metamargin.papers import shows_bounds
from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.declaration import Row, csv_file, table_file
from metamargin.report.grid import Grid, grids
from metamargin.report.results import Gap, estimate, grouped, results_of, subtract
from metamargin.report.tables.layouts import table_by_loss
from metamargin.report.tables.table import Entry, Number, Table
from metamargin.report.verdicts.statistics import paired
from metamargin.storage.naming import slug

COLUMNS = (
    *("dataset", "method", "variant", "loss", "shot"),
    *("untrained", "trained", "gain", "low", "high"),
)


def gain_rows(study: Study) -> list[Row]:
    """Return a row for each entry of the tables whose seeds are all in, trained and untrained."""
    return [*_gains(study).values()]


def gain_tables(study: Study) -> list[Table]:
    """Return each dataset's table of accuracies before and after training."""
    datasets = grids(study.cells, dagger=shows_bounds(study))
    return [_table(study, name, grid) for name, grid in datasets.items()]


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


def _table(study: Study, dataset: str, grid: Grid) -> Table:
    found = _gains(study)
    untrained = Grid([cell for cell in study.untrained if cell.dataset == dataset])

    def entries(method: str, shot: int, loss: str) -> list[Entry]:
        if row := found.get((dataset, method, shot, loss)):
            gain = Number(row["gain"], row["high"] - row["gain"], "+.2f")
            return [Number(row["untrained"]), Number(row["trained"]), gain]
        sides = (grid.entry(method, shot, loss), untrained.entry(method, shot, loss))
        return ["", "", next((side for side in sides if isinstance(side, Gap)), None)]

    return table_by_loss(
        study,
        grid,
        ["Untrained", "Trained", "Gain"],
        entries,
        name=f"gains-{slug(dataset)}",
        caption=f"Test accuracy (%) on {study.datasets[dataset].title} before and after training.",
        notes=[*grid.notes(), "A gain is paired on the same episodes, and has its 95% interval."],
    )


def _cells(study: Study) -> list[Cell]:
    return study.untrained and study.cells + study.untrained


REPORTS = [
    csv_file("gains", COLUMNS, gain_rows, cells=_cells),
    table_file("gains", gain_tables, "Gains", cells=_cells),
]
