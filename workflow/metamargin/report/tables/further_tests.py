"""The study's models at other ways and shots, on other datasets, or with other heads."""

from collections.abc import Iterator
from itertools import chain

from metamargin.catalogue import parts_of
from metamargin.planning.study import Study
from metamargin.report.declaration import Row, csv_file, latex_table
from metamargin.report.notes import data_notes
from metamargin.report.results import Estimate, Result, estimate, grouped, results_of
from metamargin.report.tables import latex
from metamargin.report.tables.entries import typeset

COLUMNS = (
    *("dataset", "method", "variant", "loss", "shot", "seeds"),
    *("test_dataset", "test_method", "test_way", "test_shot", "test_query", "accuracy", "ci95"),
)


def rows_of_tests(study: Study) -> list[Row]:
    """Return a row for each finished entry of the tables and of `tests`, with its titles."""
    return [_row(study, results) for results in _finished(study)]


def table_of_tests(study: Study) -> str:
    """Return the table of those rows."""

    def line(row: Row) -> list[str]:
        titles = (latex.paragraph(latex.escape(row[key]), 0.36) for key in ("trained", "tested"))
        return [*titles, typeset(Estimate(row["accuracy"], row["ci95"]))]

    tests = grouped(rows_of_tests(study), lambda row: row["tested"]).values()
    tabular = latex.tabular(["Model", "Test", r"Accuracy (\%)"], [], [map(line, x) for x in tests])
    caption = "The same models in further tests: the mean accuracy, with its 95% interval."
    notes = data_notes(chain(*_finished(study)))
    return latex.table(caption, f"tab:{study.label}-tests", [tabular], notes)


def _finished(study: Study) -> Iterator[list[Result]]:
    for cells in study.tests:
        for seeds in grouped(cells, lambda x: (x.dataset, x.method, x.loss, x.shot)).values():
            if len(results := results_of(seeds)) == len(seeds):
                yield results


def _row(study: Study, results: list[Result]) -> Row:
    cell, job, mean = results[0].cell, results[0].evaluation, estimate(results)
    test, (method, variant) = job.test, parts_of(cell.method)
    head = job.head["name"] if job.head else method
    values = (cell.dataset, method, variant, cell.loss, cell.shot, len(results), test.dataset.name)
    numbers = (test.way, test.shot, test.query, round(mean.accuracy, 4), round(mean.ci95, 4))
    trained = (cell.info.title, cell.loss_info.title, study.datasets[cell.dataset].title)
    tested = f"{test.dataset.title}, {test.way}-way {test.shot}-shot {test.query}-query"
    return dict(zip(COLUMNS, (*values, head, *numbers), strict=True)) | {
        "trained": ", ".join([*trained, f"{cell.shot}-shot"]),
        "tested": tested + (f", by {study.info(head).title}" if head != method else ""),
    }


REPORTS = [
    csv_file(
        "tests",
        COLUMNS,
        rows_of_tests,
        cells=lambda study: [*chain(*study.tests)],
        section="report/page/tests.html.j2",
    ),
    latex_table("tests", table_of_tests, cells=lambda study: [*chain(*study.tests)]),
]
