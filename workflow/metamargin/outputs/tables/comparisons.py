"""The table and the CSV file of the paired comparisons."""

from metamargin.papers import shows_bounds
from metamargin.planning.study import Study
from metamargin.report import contests
from metamargin.report.contests import TOLERANCE, Contest, Place
from metamargin.report.declaration import Row, csv_file, table_file
from metamargin.report.grid import Grid, grids
from metamargin.report.headings import episodes_title, shots_title
from metamargin.report.results import Estimate, grouped
from metamargin.report.tables.table import Entry, Group, Math, Number, Table, Text, section
from metamargin.storage.naming import slug
from metamargin.wording import count

COLUMNS = (
    *("dataset", "method", "variant", "shot", "seeds", "episodes", "difference", "low", "high"),
    *("seed_sd", "p", "p_holm", "p_equivalence_holm", "verdict", "concerns"),
    *("loss", "challenger", "baseline", "by"),
)


def comparison_rows(study: Study) -> list[Row]:
    """Return a row for each finished comparison."""
    datasets = grouped(study.cells, lambda cell: cell.dataset).values()
    return [
        row
        for contest in contests.contests_of(study)
        for cells in datasets
        for row in contests.compare(contest, cells).values()
    ]


def comparison_tables(study: Study) -> list[Table]:
    """Return a table of the differences from the baseline, for each comparison and dataset."""
    return [
        _table(contest, name, grid, suffix=f"-{number}" if number > 1 else "")
        for number, contest in enumerate(contests.contests_of(study), 1)
        for name, grid in grids(study.cells, dagger=shows_bounds(study)).items()
        if contest.pairs(grid.cells)
    ]


def _table(contest: Contest, dataset: str, grid: Grid, suffix: str) -> Table:
    study, pairs, asked = contest.study, contest.pairs(grid.cells), not contest.is_default
    found, places = contests.compare(contest, grid.cells), {*pairs, *pairs.values()}
    compared = [cell for cell in grid.cells if (cell.method, cell.shot, cell.loss) in places]

    def title(place: Place) -> Text:
        """Name a challenger by its row, and by its loss too where that is not plain."""
        loss = f", {grid.loss_titles[place.loss]}" if asked and len(grid.losses) > 1 else ""
        return Text(grid.titles[place.method] + loss, width=0.2 if asked else 0)

    def entries(place: Place) -> list[Entry]:
        both = (grid.entry(*side) for side in (pairs[place], place))
        sides = [Number(side.accuracy) if isinstance(side, Estimate) else side for side in both]
        if not (row := found.get(place)):
            return [*sides, *[""] * 6]
        return [
            *sides,
            Number(row["difference"], format="+.2f"),
            Math(f"[{row['low']:+.2f}, {row['high']:+.2f}]"),
            None if row["seed_sd"] is None else Number(row["seed_sd"]),
            *(_p_value(row[key]) for key in ("p_holm", "p_equivalence_holm")),
            row["verdict"],
        ]

    sections = [
        section(label, ([str(place.shot), *entries(place)] for place in sorted(own)))
        for label, own in grouped(pairs, title).items()
    ]
    groups = [
        Group("Accuracy (%)", ["Base", "This"] if asked else ["CE", "MM"]),
        Group("Paired difference", ["Δ", "95% interval", "Seed s.d."]),
        Group("Holm's p", ["Differ", "Equiv."]),
        Group("", ["Verdict"]),
    ]
    axis, baseline = contest.axis, contest.title_of(next(iter(pairs.values())))
    subject = (
        f"Each {axis} minus {baseline}" if asked else "Multi-margin (MM) minus cross-entropy (CE)"
    )
    caption = (
        f"{subject} on {study.datasets[dataset].title}, on the same "
        f"{episodes_title(study)} with {count(len(grid.seeds), 'seed')}."
    )
    plural, by_image = contests.PLURALS[axis], grid.cells[0].row.protocol.by_image
    chances = "the examples and the test images" if by_image else "training and episodes"
    notes = [
        *Grid(compared, dagger=grid.dagger).notes(),
        *contests.unequal_settings(contest, compared),
        f"Intervals of Δ cover the luck of both {chances}."
        if len(grid.seeds) > 1
        else f"With one seed, a verdict concerns those two models, and not the {plural}.",
        "" if asked else "The verdict is on multi-margin.",
        f"Equivalent means within {TOLERANCE} points, by two one-sided tests. The p-values are "
        "corrected over this table; the intervals are not.",
    ]
    name = f"comparisons-{slug(dataset)}{suffix}"
    return Table(name, caption, ["Method", shots_title(study)], groups, sections, notes)


def _p_value(value: float) -> Entry:
    return Math("<0.001") if value < 0.001 else Number(value, format=".3f")


REPORTS = [
    csv_file("comparisons", COLUMNS, comparison_rows),
    table_file("comparisons", comparison_tables, "Comparisons"),
]
