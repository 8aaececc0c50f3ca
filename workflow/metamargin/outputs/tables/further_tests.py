"""The study's models at other ways and shots, on other datasets, or with other heads."""

from itertools import chain

from metamargin.catalogue import MethodInfo, parts_of
from metamargin.papers import shows_bounds
from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.declaration import Row, csv_file, table_file
from metamargin.report.grid import Grid
from metamargin.report.headings import loss_titles
from metamargin.report.notes import accuracy_notes, marked_title, merge_notes
from metamargin.report.results import Estimate, grouped
from metamargin.report.tables.table import Entry, Group, Table, Text, accuracy_entry

COLUMNS = (
    *("dataset", "method", "variant", "loss", "shot", "seeds"),
    *("test_dataset", "test_method", "test_way", "test_shot", "test_query", "accuracy", "ci95"),
    *("test_protocol", "test_query_imbalance"),
)
SIZES = ("shot", "query")
#: The share of a line that each of the two titles of a row may take.
TITLE_WIDTH = 0.36


def rows_of_tests(study: Study) -> list[Row]:
    """Return a row for each finished entry of the tables and of `tests`."""
    rows = []
    for grid in _grids(study):
        for cell in _one_seed(grid):
            if isinstance(mean := grid.entry(cell.method, cell.shot, cell.loss), Estimate):
                test = cell.candidates[0].test
                tasks = test.protocol
                trained = (cell.dataset, *parts_of(cell.method), cell.loss, cell.shot)
                sizes = (None if x in tasks.ignores else getattr(tasks, x) for x in SIZES)
                tested = (test.dataset.name, _head(cell), grid.results[0].way, *sizes)
                numbers = (round(mean.accuracy, 4), round(mean.ci95, 4))
                values = (*trained, len(grid.seeds), *tested, *numbers, tasks.name, tasks.imbalance)
                rows.append(dict(zip(COLUMNS, values, strict=True)))
    return rows


def tables_of_tests(study: Study) -> list[Table]:
    """Return one table, with a section for each test of each dataset's models."""
    grids, dagger = _grids(study), shows_bounds(study)
    marks, notes = merge_notes(
        [
            accuracy_notes(grid.cells, [_scorer(study, cell) for cell in grid.cells], dagger=dagger)
            for grid in grids
        ]
    )

    def row(grid: Grid, cell: Cell, mark: str) -> list[Entry]:
        test, method = cell.candidates[0].test, marked_title(_scorer(study, cell), dagger=dagger)
        tasks = test.protocol
        tested = f"{test.dataset.title}, {tasks.task_title}"
        if tasks.fixed_shape:
            tested += f" {tasks.query}-query" + (", unbalanced" if tasks.imbalance else "")
        if _has_other_head(cell):
            method, tested = cell.info.title, f"{tested}, by {method}"
        model = [method, *loss_titles(study, cell), study.datasets[cell.dataset].title]
        return [
            Text(f"{', '.join(model)}, {cell.shot}-shot", TITLE_WIDTH),
            Text(tested, TITLE_WIDTH, mark=mark),
            accuracy_entry(grid.entry(cell.method, cell.shot, cell.loss)),
        ]

    sections = [
        [row(grid, cell, mark) for cell in _one_seed(grid)]
        for grid, mark in zip(grids, marks, strict=True)
    ]
    caption = "The same models in further tests: the mean accuracy, with its 95% interval."
    groups = [Group("", ["Accuracy (%)"])]
    return [Table("tests", caption, ["Model", "Test"], groups, sections, notes)]


def _grids(study: Study) -> list[Grid]:
    """Return a grid for each test of each dataset's models."""
    datasets = (grouped(cells, lambda cell: cell.dataset).values() for cells in study.tests)
    return [Grid(cells) for cells in chain(*datasets)]


def _one_seed(grid: Grid) -> list[Cell]:
    return [cell for cell in grid.cells if cell.seed == min(grid.seeds)]


def _head(cell: Cell) -> str:
    """Return the name of the method that labels a cell's queries."""
    head = cell.candidates[0].head
    return head["name"] if head else parts_of(cell.method)[0]


def _has_other_head(cell: Cell) -> bool:
    return _head(cell) != parts_of(cell.method)[0]


def _scorer(study: Study, cell: Cell) -> MethodInfo:
    return study.info(_head(cell)) if _has_other_head(cell) else cell.info


def _cells(study: Study) -> list[Cell]:
    return [*chain(*study.tests)]


REPORTS = [
    csv_file("tests", COLUMNS, rows_of_tests, cells=_cells),
    table_file("tests", tables_of_tests, "Tests", cells=_cells),
]
