"""What training gained over the untrained network, paired by seed and by episode."""

from collections.abc import Sequence

from metamargin.catalogue import name_of, parts_of
from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.declaration import Row, csv_file, latex_table
from metamargin.report.grid import Grid, grids
from metamargin.report.notes import training_notes
from metamargin.report.results import Gap, estimate, grouped, results_of
from metamargin.report.tables import latex
from metamargin.report.tables.entries import by_loss, typeset
from metamargin.report.verdicts.comparisons import subtract
from metamargin.report.verdicts.statistics import paired
from metamargin.storage.naming import slug

COLUMNS = (
    *("dataset", "method", "variant", "loss", "shot"),
    *("untrained", "trained", "gain", "low", "high"),
)


def gain_rows(study: Study) -> list[Row]:
    """A row for each entry of the tables whose seeds are all in, trained and untrained."""
    entries = grouped(
        zip(study.cells, study.untrained, strict=True),
        lambda pair: (pair[0].dataset, pair[0].method, pair[0].loss, pair[0].shot),
    )
    rows = []
    for (dataset, name, loss, shot), seeds in entries.items():
        after = results_of(trained for trained, _ in seeds)
        before = results_of(untrained for _, untrained in seeds)
        if len(after) < len(seeds) or len(before) < len(seeds):
            continue
        gain = paired(subtract(after, before))
        values = (estimate(before).accuracy, estimate(after).accuracy, gain.mean, *gain.interval())
        rows.append(
            dict(zip(COLUMNS, (dataset, *parts_of(name), loss, shot, *values), strict=True))
        )
    return rows


def gain_tables(study: Study) -> str:
    rows = gain_rows(study)
    return "\n".join(_table(study, name, grid, rows) for name, grid in grids(study.cells).items())


def _table(study: Study, dataset: str, grid: Grid, rows: Sequence[Row]) -> str:
    found = {
        (name_of(row["method"], row["variant"]), row["shot"], row["loss"]): row
        for row in rows
        if row["dataset"] == dataset
    }

    untrained = Grid([cell for cell in study.untrained if cell.dataset == dataset])

    def entries(method: str, shot: int, loss: str) -> list[str]:
        if row := found.get((method, shot, loss)):
            gain = rf"${row['gain']:+.2f} \pm {row['high'] - row['gain']:.2f}$"
            return [f"${row['untrained']:.2f}$", f"${row['trained']:.2f}$", gain]
        sides = (grid.entry(method, shot, loss), untrained.entry(method, shot, loss))
        return ["", "", typeset(next((each for each in sides if isinstance(each, Gap)), None))]

    notes = [
        *training_notes(grid.cells),
        "A gain is paired on the same episodes, and has its 95% interval.",
        grid.dagger_note,
    ]
    return latex.table(
        f"Test accuracy (%) on {study.datasets[dataset].title} before and after training.",
        f"tab:{study.label}-gains-{slug(dataset)}",
        by_loss(study, grid, ["Untrained", "Trained", "Gain"], entries),
        notes,
    )


def _cells(study: Study) -> list[Cell]:
    return study.untrained and study.cells + study.untrained


REPORTS = [
    csv_file("gains", COLUMNS, gain_rows, cells=_cells, section="report/page/gains.html.j2"),
    latex_table("gains", gain_tables, cells=_cells),
]
