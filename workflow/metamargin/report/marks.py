"""The marks after a method's title in a table, and their footnotes."""

from metamargin.catalogue import MethodInfo
from metamargin.planning.study import Study
from metamargin.report.grid import Grid
from metamargin.report.paper import shows_bounds


def marked_title(study: Study, info: MethodInfo) -> str:
    """Return a title, with † if the bounds that are shown omit it, and ‡ if transductive."""
    return (
        info.title
        + "†" * (not info.within_theory and shows_bounds(study))
        + "‡" * info.transductive
    )


def mark_notes(study: Study, grid: Grid) -> list[str]:
    """Return the footnotes to the marks that a table's methods have."""
    notes = [grid.dagger_note] if shows_bounds(study) else []
    if any(info.transductive for info in grid.methods.values()):
        notes.append("‡Transductive: a query's label depends on the other queries.")
    if balanced := [info.title for info in grid.methods.values() if info.assumes_balance]:
        verb = "assumes" if len(balanced) == 1 else "assume"
        notes.append(f"{' and '.join(balanced)} {verb} that every class has as many queries.")
    return notes
