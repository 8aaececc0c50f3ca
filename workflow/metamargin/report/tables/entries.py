"""What several tables set in the same way."""

from collections.abc import Callable, Sequence

from metamargin.catalogue import MethodInfo
from metamargin.planning.study import Study
from metamargin.report.grid import Grid
from metamargin.report.marks import marked_title
from metamargin.report.results import Estimate, Gap
from metamargin.report.tables.latex import escape, tabular


def method_label(info: MethodInfo) -> str:
    """Return a method's title as LaTeX, with a dagger if it is outside the theory."""
    return escape(info.title + ("" if info.within_theory else "†"))


def typeset(entry: Estimate | Gap | None, *, bold: bool = False) -> str:
    """Return an accuracy and its interval as LaTeX, or the reason that there is none."""
    if isinstance(entry, Estimate):
        accuracy = rf"\mathbf{{{entry.accuracy:.2f}}}" if bold else f"{entry.accuracy:.2f}"
        return rf"${accuracy} \pm {entry.ci95:.2f}$"
    return rf"\emph{{{entry.value}}}" if entry else "--"


def by_method_and_shot(
    study: Study, grid: Grid, entries: Callable[[str, int], Sequence[str]]
) -> list[list[list[str]]]:
    """Return a section for each method, with a row of `entries` for each of its shots."""
    return [
        [
            ["" if index else escape(marked_title(study, info)), str(shot), *entries(method, shot)]
            for index, shot in enumerate(sorted(study.settings_of(method)["shots"]))
        ]
        for method, info in grid.methods.items()
    ]


def by_loss(
    study: Study,
    grid: Grid,
    columns: Sequence[str],
    entries: Callable[[str, int, str], Sequence[str]],
) -> list[str]:
    """Return tabulars with `columns` for each loss. Two fill a page, so more continue below."""

    def part(losses: Sequence[str]) -> str:
        def row(method: str, shot: int) -> list[str]:
            return [entry for loss in losses for entry in entries(method, shot, loss)]

        groups = [(escape(grid.loss_titles[loss]), columns) for loss in losses]
        return tabular(["Method", "Shots"], groups, by_method_and_shot(study, grid, row))

    return [part(grid.losses[start : start + 2]) for start in range(0, len(grid.losses), 2)]
