"""Our figures beside the published ones, which never stand in for ours."""

from metamargin.papers.guan2020.paper import published
from metamargin.planning.study import Study
from metamargin.report.grid import Grid, grids
from metamargin.report.notes import data_notes, recipe_differences, recipe_summary
from metamargin.report.results import Estimate
from metamargin.report.tables import latex
from metamargin.report.tables.entries import by_loss, typeset

#: Reruns and reimplementations differ by about this many points.
TOLERANCE = 2


def published_tables(study: Study) -> str:
    datasets = grids(study.tables["published"].cells)
    return "\n".join(_table(study, name, grid) for name, grid in datasets.items())


def _table(study: Study, dataset: str, grid: Grid) -> str:
    other_data = data_notes(grid.results)
    other_recipe = {method: recipe_differences(study, method) for method in grid.methods}

    def entries(method: str, shot: int, loss: str) -> list[str]:
        ours = grid.entry(method, shot, loss)
        theirs = published().get((dataset, method, shot, loss))
        gap = ""
        if isinstance(ours, Estimate) and theirs:
            points = ours.accuracy - theirs.accuracy
            flagged = abs(points) > TOLERANCE and not other_data and not other_recipe[method]
            gap = f"${points:+.2f}$" + (r"\rlap{$^*$}" if flagged else "")
        return [typeset(ours), typeset(theirs), gap]

    notes = ["Published figures are quoted from Guan et al. (2020).", grid.dagger_note, *other_data]
    if differences := recipe_summary(study, grid.methods):
        notes.append(f"The recipe is not the paper's: {differences}.")
    if other_data or differences:
        notes.append("Where data or recipe differ, a difference is no test of the paper.")
    if not other_data and not all(other_recipe.values()):
        notes.append(f"* marks a difference of more than {TOLERANCE} points.")
    return latex.table(
        f"Our test accuracy (%) on {study.datasets[dataset].title} beside the published figures.",
        f"tab:{study.label}-published-{dataset}",
        by_loss(study, grid, ["Ours", "Published", "Difference"], entries),
        notes,
    )
