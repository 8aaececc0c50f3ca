"""The table and the CSV file of the paired comparisons."""

from collections.abc import Sequence

from metamargin.planning.study import Study
from metamargin.report import contests
from metamargin.report.contests import TOLERANCE, Entry
from metamargin.report.declaration import Row, csv_file, latex_table
from metamargin.report.grid import Grid, grids
from metamargin.report.marks import mark_notes, marked_title
from metamargin.report.notes import data_notes
from metamargin.report.results import Estimate, grouped
from metamargin.report.tables import latex
from metamargin.report.tables.entries import typeset
from metamargin.storage.naming import slug
from metamargin.wording import count

COLUMNS = (
    *("dataset", "method", "variant", "shot", "seeds", "episodes", "difference", "low", "high"),
    *("seed_sd", "p", "p_holm", "p_equivalence_holm", "verdict", "concerns"),
)
#: Those that `compare` adds.
NAMING_COLUMNS = ("loss", "challenger", "baseline")


def comparison_rows(study: Study) -> list[Row]:
    """Return a row for each finished comparison, with its `title` and its baseline's."""
    rows = []
    for cells in grouped(study.cells, lambda cell: cell.dataset).values():
        pairs = contests.baselines(study, cells)
        for entry, row in contests.compare(study, cells).items():
            against = contests.title_of(study, pairs[entry])
            rows.append(row | {"title": _label(study, entry), "against": against})
    return rows


def comparison_tables(study: Study) -> str:
    """Return each dataset's table of the differences from the baseline."""
    tables = (_table(study, name, grid) for name, grid in grids(study.cells).items())
    return "\n".join(filter(None, tables)) or "% This study compares nothing. Give it `compare`.\n"


def _label(study: Study, entry: Entry) -> str:
    """Name a challenger by its row, and by its loss too where that is not plain."""
    title, asked = marked_title(study, study.info(entry.method)), "compare" in study.settings
    several = asked and len(study.settings["losses"]) > 1
    return f"{title}, {study.loss_info(entry.loss).title}" if several else title


def _table(study: Study, dataset: str, grid: Grid) -> str:
    if not (pairs := contests.baselines(study, grid.cells)):
        return ""
    found, asked = contests.compare(study, grid.cells), "compare" in study.settings

    def entries(entry: Entry) -> list[str]:
        both = (grid.entry(*each) for each in (pairs[entry], entry))
        sides = [f"${x.accuracy:.2f}$" if isinstance(x, Estimate) else typeset(x) for x in both]
        if not (row := found.get(entry)):
            return [*sides, *[""] * 6]
        return [
            *sides,
            f"${row['difference']:+.2f}$",
            f"$[{row['low']:+.2f}, {row['high']:+.2f}]$",
            "--" if row["seed_sd"] is None else f"${row['seed_sd']:.2f}$",
            *(_p(row[key]) for key in ("p_holm", "p_equivalence_holm")),
            row["verdict"],
        ]

    def stub(label: str) -> str:
        return latex.paragraph(latex.escape(label), 0.2) if asked else latex.escape(label)

    sections = [
        [["" if i else stub(label), str(x.shot), *entries(x)] for i, x in enumerate(sorted(own))]
        for label, own in grouped(pairs, lambda entry: _label(study, entry)).items()
    ]
    groups = [
        (r"Accuracy (\%)", ["Base", "This"] if asked else ["CE", "MM"]),
        ("Paired difference", [r"$\Delta$", r"95\% interval", "Seed s.d."]),
        ("Holm's $p$", ["Differ", "Equiv."]),
        ("", ["Verdict"]),
    ]
    axis, baseline = contests.axis_of(study), contests.title_of(study, next(iter(pairs.values())))
    subject = (
        f"Each {axis} minus {baseline}" if asked else "Multi-margin (MM) minus cross-entropy (CE)"
    )
    caption = (
        f"{subject} on {study.datasets[dataset].title}, on the same "
        f"{study.settings['test_episodes']:,} episodes with {count(len(grid.seeds), 'seed')}."
    )
    plural = contests.PLURALS[axis]
    notes = [
        *data_notes(grid.results),
        "Intervals of Δ cover the luck of both training and episodes."
        if len(grid.seeds) > 1
        else f"With one seed, a verdict concerns those two models, and not the {plural}.",
        "" if asked else "The verdict is on multi-margin.",
        f"Equivalent means within {TOLERANCE} points, by two one-sided tests. The p-values are "
        "corrected over this table; the intervals are not.",
        *mark_notes(study, grid),
    ]
    tabular = latex.tabular(["Method", "Shots"], groups, sections)
    return latex.table(caption, f"tab:{study.label}-comparisons-{slug(dataset)}", [tabular], notes)


def _p(value: float) -> str:
    return "$<0.001$" if value < 0.001 else f"${value:.3f}$"


def _columns(study: Study) -> Sequence[str]:
    return COLUMNS + NAMING_COLUMNS if "compare" in study.settings else COLUMNS


REPORTS = [
    csv_file("comparisons", _columns, comparison_rows, section="report/page/comparisons.html.j2"),
    latex_table("comparisons", comparison_tables),
]
