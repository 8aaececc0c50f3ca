"""The table and the CSV file of the differences between the losses."""

from collections.abc import Mapping

from metamargin.catalogue import name_of
from metamargin.planning.study import Study
from metamargin.report.declaration import Row, csv_file, latex_table
from metamargin.report.grid import Grid, grids
from metamargin.report.notes import data_notes
from metamargin.report.results import Estimate
from metamargin.report.tables import latex
from metamargin.report.tables.entries import by_method_and_shot, typeset
from metamargin.report.verdicts.comparisons import BASELINE, CHALLENGER, COLUMNS, TOLERANCE, compare
from metamargin.storage.naming import slug
from metamargin.wording import count


def comparison_rows(study: Study) -> list[Row]:
    """Return a row for each finished comparison."""
    return [each.row() for each in compare(study.cells)]


def comparison_tables(study: Study) -> str:
    if not {BASELINE, CHALLENGER} <= set(study.settings["losses"]):
        return "% This study lacks cross-entropy or multi-margin, which are the losses compared.\n"
    rows = comparison_rows(study)
    found = {
        (row["dataset"], name_of(row["method"], row["variant"]), row["shot"]): row for row in rows
    }
    datasets = grids(study.cells)
    return "\n".join(_comparisons(study, name, grid, found) for name, grid in datasets.items())


def _comparisons(
    study: Study, dataset: str, grid: Grid, found: Mapping[tuple[str, str, int], Row]
) -> str:
    def entries(method: str, shot: int) -> list[str]:
        both = (grid.entry(method, shot, loss) for loss in (BASELINE, CHALLENGER))
        sides = [f"${x.accuracy:.2f}$" if isinstance(x, Estimate) else typeset(x) for x in both]
        if not (row := found.get((dataset, method, shot))):
            return [*sides, *[""] * 6]
        return [
            *sides,
            f"${row['difference']:+.2f}$",
            f"$[{row['low']:+.2f}, {row['high']:+.2f}]$",
            "--" if row["seed_sd"] is None else f"${row['seed_sd']:.2f}$",
            *(_p(row[key]) for key in ("p_holm", "p_equivalence_holm")),
            row["verdict"],
        ]

    groups = [
        (r"Accuracy (\%)", ["CE", "MM"]),
        ("Paired difference", [r"$\Delta$", r"95\% interval", "Seed s.d."]),
        ("Holm's $p$", ["Differ", "Equiv."]),
        ("", ["Verdict"]),
    ]
    caption = (
        f"Multi-margin (MM) minus cross-entropy (CE) on {study.datasets[dataset].title}, on the "
        f"same {study.settings['test_episodes']:,} episodes with {count(len(grid.seeds), 'seed')}."
    )
    notes = [
        *data_notes(grid.results),
        "Intervals of Δ cover the luck of both training and episodes."
        if len(grid.seeds) > 1
        else "With one seed, a verdict concerns those two models, and not the losses.",
        f"The verdict is on multi-margin. Equivalent means within {TOLERANCE} points, by two "
        "one-sided tests. The p-values are corrected over this table; the intervals are not.",
        grid.dagger_note,
    ]
    tabular = latex.tabular(["Method", "Shots"], groups, by_method_and_shot(study, grid, entries))
    return latex.table(caption, f"tab:{study.label}-comparisons-{slug(dataset)}", [tabular], notes)


def _p(value: float) -> str:
    return "$<0.001$" if value < 0.001 else f"${value:.3f}$"


REPORTS = [
    csv_file("comparisons", COLUMNS, comparison_rows, section="report/page/comparisons.html.j2"),
    latex_table("comparisons", comparison_tables),
]
