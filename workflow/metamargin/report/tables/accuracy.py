"""A dataset's accuracies, in the paper's layout: methods down, shots and losses across."""

from metamargin.planning.cells import Exhibit
from metamargin.planning.study import Study
from metamargin.report.grid import Grid
from metamargin.report.notes import budget_note, data_notes, rho_note
from metamargin.report.tables import latex
from metamargin.report.tables.entries import method_label, typeset
from metamargin.report.verdicts.comparisons import BASELINE, CHALLENGER, compare

#: More columns of accuracies than this overflow a page, so they continue below.
MOST_COLUMNS = 6


def accuracy_table(study: Study, exhibit: Exhibit) -> str:
    grid, settings = Grid(exhibit.cells), study.settings
    losses = [*map(latex.escape, grid.loss_titles.values())]
    across = max(1, MOST_COLUMNS // len(losses))
    winners = {(each.method, each.shot, each.winner) for each in compare(exhibit.context)}
    tabulars = []
    for start in range(0, len(grid.shots), across):
        shots = grid.shots[start : start + across]
        rows = [
            [method_label(info)]
            + [
                typeset(grid.entry(method, shot, loss), bold=(method, shot, loss) in winners)
                for shot in shots
                for loss in grid.losses
            ]
            for method, info in grid.methods.items()
        ]
        groups = [(f"{settings['way']}-way {shot}-shot", losses) for shot in shots]
        tabulars.append(latex.tabular(["Method"], groups, [rows]))

    seeds = f" and {len(grid.seeds)} seeds" if len(grid.seeds) > 1 else ""
    caption = (
        f"Test accuracy (%) on {study.datasets[exhibit.cells[0].dataset].title}: the mean over "
        f"{settings['test_episodes']:,} episodes{seeds}, with its 95% interval."
    )
    whole = len(grid.cells) == len(grid.methods) * len(grid.shots) * len(losses) * len(grid.seeds)
    spreads, better = grid.seed_spreads(), "loss" if seeds else "of two models"
    notes = [
        *data_notes(grid.results),
        budget_note(grid.cells),
        rho_note(grid.results),
        "Intervals cover the draw of episodes from these images, not the luck of a training run.",
        f"Between seeds, the standard deviation is at most {max(spreads):.2f}." if spreads else "",
        f"Bold marks the better {better}, where a corrected paired test finds one."
        if {BASELINE, CHALLENGER} <= {*grid.losses}
        else "",
        "" if whole else "A dash marks a setting that the study leaves out.",
        grid.dagger_note,
    ]
    return latex.table(caption, f"tab:{study.label}-{exhibit.name}", tabulars, notes)
