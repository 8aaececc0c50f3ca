"""The layout that several tables share: methods and shots down, and losses across."""

from collections.abc import Callable, Sequence

from metamargin.planning.study import Study
from metamargin.report.grid import Grid
from metamargin.report.headings import shots_title
from metamargin.report.tables.table import Entry, Group, Table, section


def table_by_loss(
    study: Study,
    grid: Grid,
    columns: Sequence[str],
    entries: Callable[[str, int, str], Sequence[Entry]],
    *,
    name: str,
    caption: str,
    notes: Sequence[str],
) -> Table:
    """Return a table with `columns` for each loss, filled by `entries(method, shot, loss)`."""

    def row(method: str, shot: int) -> list[Entry]:
        return [str(shot), *(x for loss in grid.losses for x in entries(method, shot, loss))]

    sections = [
        section(title, (row(method, shot) for shot in study.shots_of(method)))
        for method, title in grid.titles.items()
    ]
    groups = [Group(title, columns) for title in grid.loss_titles.values()]
    stubs = ["Method", shots_title(study)]
    return Table(name, caption, stubs, groups, sections, notes, groups_across=2)
