"""Each method's accuracy beside that of its untrained network."""

from collections.abc import Mapping, Sequence
from typing import Any

from metamargin.catalogue import name_of
from metamargin.planning.study import Study
from metamargin.report.grid import Grid, grids
from metamargin.report.notes import budget_note, data_notes, rho_note
from metamargin.report.results import Gap
from metamargin.report.sheets import rows_of
from metamargin.report.tables import latex
from metamargin.report.tables.entries import by_loss, typeset
from metamargin.storage.naming import slug


def gain_tables(study: Study) -> str:
    rows = rows_of(study, "gains")
    return "\n".join(_table(study, name, grid, rows) for name, grid in grids(study.cells).items())


def _table(study: Study, dataset: str, grid: Grid, rows: Sequence[Mapping[str, Any]]) -> str:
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
        *data_notes(grid.results),
        budget_note(grid.cells),
        rho_note(grid.results),
        "A gain is paired on the same episodes, and has its 95% interval.",
        grid.dagger_note,
    ]
    return latex.table(
        f"Test accuracy (%) on {study.datasets[dataset].title} before and after training.",
        f"tab:{study.label}-gains-{slug(dataset)}",
        by_loss(study, grid, ["Untrained", "Trained", "Gain"], entries),
        notes,
    )
