"""Our figures beside the published ones, which never stand in for ours."""

import csv
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from metamargin.report import latex
from metamargin.report.grid import Grid, method_label, typeset
from metamargin.report.notes import data_notes, recipe_differences
from metamargin.report.results import Estimate
from metamargin.study.catalogue import LOSSES
from metamargin.study.exhibits import Cell
from metamargin.study.plan import Study

#: Reruns and reimplementations differ by about this many points.
TOLERANCE = 2


@cache
def published() -> dict[tuple[str, str, int, str], Estimate]:
    """Guan et al.'s accuracies, by dataset, method, shot and loss."""
    with Path(__file__).with_name("published.csv").open(encoding="utf-8", newline="") as file:
        return {
            (row["dataset"], row["method"], int(row["shot"]), row["loss"]): Estimate(
                float(row["accuracy"]), float(row["ci95"])
            )
            for row in csv.DictReader(file)
            if row["paper"] == "guan"
        }


def published_tables(study: Study, cells: Sequence[Cell]) -> str:
    datasets = dict.fromkeys(cell.dataset for cell in cells)
    return "\n".join(
        _table(study, name, Grid([cell for cell in cells if cell.dataset == name]))
        for name in datasets
    )


def _table(study: Study, dataset: str, grid: Grid) -> str:
    other_data = data_notes(grid.results)
    other_recipe = {method: recipe_differences(study, method) for method in grid.methods}

    def entries(method: str, shot: int, loss: str) -> list[str]:
        ours, theirs = (
            grid.entry(method, shot, loss),
            published().get((dataset, method, shot, loss)),
        )
        gap = ""
        if isinstance(ours, Estimate) and theirs:
            points = ours.accuracy - theirs.accuracy
            flagged = abs(points) > TOLERANCE and not other_data and not other_recipe[method]
            gap = f"${points:+.2f}$" + (r"\rlap{$^*$}" if flagged else "")
        return [typeset(ours), typeset(theirs), gap]

    sections = [
        [
            [method_label(method) if index == 0 else "", str(shot)]
            + [entry for loss in grid.losses for entry in entries(method, shot, loss)]
            for index, shot in enumerate(sorted(study.settings_of(method)["shots"]))
        ]
        for method in grid.methods
    ]
    groups = [
        (latex.escape(LOSSES[loss].title), ["Ours", "Published", "Difference"])
        for loss in grid.losses
    ]
    notes = ["Published figures are quoted from Guan et al. (2020).", grid.dagger_note, *other_data]
    differences = dict.fromkeys(each for found in other_recipe.values() for each in found)
    if differences:
        notes.append(f"The recipe is not the paper's: {'; '.join(differences)}.")
    if other_data or differences:
        notes.append("Where data or recipe differ, a difference is no test of the paper.")
    if not other_data and not all(other_recipe.values()):
        notes.append(f"* marks a difference of more than {TOLERANCE} points.")
    return latex.table(
        f"Our test accuracy (%) on {study.datasets[dataset].title} beside the published figures.",
        f"tab:{study.label}-published-{dataset}",
        [latex.tabular(["Method", "Shots"], groups, sections)],
        notes,
    )
