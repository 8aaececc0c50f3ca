"""What other people published for the paper's methods: on its datasets, and on further ones."""

from collections.abc import Iterable

from metamargin.catalogue import CONV4
from metamargin.papers import shows_bounds
from metamargin.papers.guan2020.paper import PAPER
from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.grid import Grid, grids
from metamargin.report.headings import task_title
from metamargin.report.notes import merge_notes
from metamargin.report.tables.table import Entry, Table, Text, accuracy_entry

OTHERS = PAPER.read("others.csv")
LOSS = "cross_entropy"
HEADINGS = ("Dataset", "Method", "Shots", "Ours", "Published", "Source", "Recipe")
NOTE = (
    "None of them was rerun here. Ours are with cross-entropy and this study's recipe, so a "
    "difference may come from the recipe or the data."
)


def others_in(study: Study) -> list[dict[str, str]]:
    """Return the published rows whose dataset, method, way and shot the study has."""
    return [row for row in OTHERS if _cells_like(row, study, study.cells)]


def _cells_like(row: dict[str, str], study: Study, cells: Iterable[Cell]) -> list[Cell]:
    """Those with a published row's dataset, method, way and shot, in any variant with Conv-4."""
    wanted = (row["dataset"], row["method"], CONV4, f"{row['way']}-way", int(row["shot"]))
    return [
        x
        for x in cells
        if (x.dataset, x.row.method, x.row.backbone, x.row.protocol.title, x.shot) == wanted
    ]


def others_tables(study: Study) -> list[Table]:
    """Return one table, or none if it would be empty. A plug-in or a namesake gets no row."""
    cells, dagger = PAPER.cells(study), shows_bounds(study)
    alike = [(row, Grid(_cells_like(row, study, cells), dagger=dagger)) for row in OTHERS]
    datasets = grids([cell for _, grid in alike for cell in grid.cells], dagger=dagger)
    if not datasets:
        return []
    marks, notes = merge_notes([grid.notes(brief=True) for grid in datasets.values()])
    mark_of = dict(zip(datasets, marks, strict=True))
    rows: list[list[Entry]] = [
        [
            Text(study.datasets[row["dataset"]].title, mark=mark_of[row["dataset"]]),
            title,
            row["shot"],
            accuracy_entry(grid.entry(method, int(row["shot"]), LOSS)),
            " ± ".join(filter(None, (row["accuracy"], row["ci95"]))),  # with its printed digits
            *(Text(row[key], 0.17) for key in ("source", "recipe")),
        ]
        for row, grid in alike
        for method, title in grid.titles.items()
    ]
    caption = f"Other people's published test accuracies (%), with Conv-4, {task_title(study)}."
    return [Table("published-others", caption, HEADINGS, [], [rows], [NOTE, *notes])]
