"""Multi-margin minus cross-entropy, paired by seed and by episode, with a verdict on each."""

from collections.abc import Sequence
from statistics import fmean, stdev

from metamargin.catalogue import parts_of
from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.declaration import Row, csv_file, latex_table
from metamargin.report.grid import Grid, grids
from metamargin.report.notes import data_notes
from metamargin.report.results import Estimate, grouped, results_of, subtract
from metamargin.report.tables import latex
from metamargin.report.tables.entries import by_method_and_shot, typeset
from metamargin.report.verdicts.statistics import ALPHA, holm, paired
from metamargin.storage.naming import slug
from metamargin.wording import count

BASELINE, CHALLENGER = "cross_entropy", "multi_margin"
#: Losses within this many points of each other count as equivalent.
TOLERANCE = 2
COLUMNS = (
    *("dataset", "method", "variant", "shot", "seeds", "episodes", "difference", "low", "high"),
    *("seed_sd", "p", "p_holm", "p_equivalence_holm", "verdict", "concerns"),
)


def compare(cells: Sequence[Cell]) -> dict[tuple[str, int], Row]:
    """Return one dataset's finished comparisons, by row and shot.

    They are corrected together, and the unfinished ones count in that.
    """
    if not {BASELINE, CHALLENGER} <= {cell.loss for cell in cells}:
        return {}
    pairs, tables = grouped(cells, lambda cell: (cell.method, cell.shot)), {}
    for key, own in pairs.items():
        if len(results := results_of(own)) == len(own):
            by_loss = grouped(results, lambda each: each.cell.loss)
            tables[key] = subtract(by_loss[CHALLENGER], by_loss[BASELINE])
    differences, unfinished = [*map(paired, tables.values())], [1.0] * (len(pairs) - len(tables))
    different = holm([each.p_different() for each in differences] + unfinished)
    within = holm([each.p_within(TOLERANCE) for each in differences] + unfinished)
    rows = {}
    for i, ((method, shot), table) in enumerate(tables.items()):
        delta, seeds = differences[i], len(table)
        verdict = (
            ("better" if delta.mean > 0 else "worse") if different[i] < ALPHA else "inconclusive"
        )
        values = (
            *(cells[0].dataset, *parts_of(method), shot, seeds, len(table[0])),
            *(delta.mean, *delta.interval(), stdev(map(fmean, table)) if seeds > 1 else None),
            *(delta.p_different(), different[i], within[i]),
            "equivalent" if within[i] < ALPHA else verdict,  # one within the tolerance is none
            "the losses" if seeds > 1 else "these two models",
        )
        rows[method, shot] = dict(zip(COLUMNS, values, strict=True))
    return rows


def comparison_rows(study: Study) -> list[Row]:
    """Return a row for each finished comparison."""
    datasets = grouped(study.cells, lambda cell: cell.dataset)
    return [row for cells in datasets.values() for row in compare(cells).values()]


def comparison_tables(study: Study) -> str:
    """Return each dataset's table of the differences between the losses."""
    if not {BASELINE, CHALLENGER} <= set(study.settings["losses"]):
        return "% This study lacks cross-entropy or multi-margin, which are the losses compared.\n"
    return "\n".join(_table(study, name, grid) for name, grid in grids(study.cells).items())


def _table(study: Study, dataset: str, grid: Grid) -> str:
    found = compare(grid.cells)

    def entries(method: str, shot: int) -> list[str]:
        both = (grid.entry(method, shot, loss) for loss in (BASELINE, CHALLENGER))
        sides = [f"${x.accuracy:.2f}$" if isinstance(x, Estimate) else typeset(x) for x in both]
        if not (row := found.get((method, shot))):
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
