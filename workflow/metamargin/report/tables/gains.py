"""Each method's accuracy beside that of its untrained network."""

from collections.abc import Mapping, Sequence
from typing import Any

from metamargin.report.grid import Grid, grids
from metamargin.report.notes import budget_note, data_notes, rho_note
from metamargin.report.results import Estimate, Gap
from metamargin.report.sheets import rows_of
from metamargin.report.tables import latex
from metamargin.report.tables.entries import by_method_and_shot, typeset
from metamargin.study.catalogue import LOSSES, name_of
from metamargin.study.identity import slug
from metamargin.study.plan import Study


def gain_tables(study: Study) -> str:
    rows = rows_of(study, "gains")
    return "\n".join(_table(study, name, grid, rows) for name, grid in grids(study.cells).items())


def _table(study: Study, dataset: str, grid: Grid, rows: Sequence[Mapping[str, Any]]) -> str:
    found = {
        (name_of(row["method"], row["variant"]), row["shot"], row["loss"]): row
        for row in rows
        if row["dataset"] == dataset
    }

    def entries(method: str, shot: int, loss: str) -> list[str]:
        if row := found.get((method, shot, loss)):
            gain = rf"${row['gain']:+.2f} \pm {row['high'] - row['gain']:.2f}$"
            return [f"${row['untrained']:.2f}$", f"${row['trained']:.2f}$", gain]
        trained = grid.entry(method, shot, loss)
        return ["", "", typeset(Gap.PENDING if isinstance(trained, Estimate) else trained)]

    def line(method: str, shot: int) -> list[str]:
        return [entry for loss in grid.losses for entry in entries(method, shot, loss)]

    columns = ["Untrained", "Trained", "Gain"]
    groups = [(latex.escape(LOSSES[loss].title), columns) for loss in grid.losses]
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
        [latex.tabular(["Method", "Shots"], groups, by_method_and_shot(study, grid, line))],
        notes,
    )
