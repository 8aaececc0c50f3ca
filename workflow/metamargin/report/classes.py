"""classes.csv, with each test class's accuracy, and confusion.csv, with the confusion matrices."""

from collections import Counter

from metamargin.planning.study import Study
from metamargin.report.declaration import Row, csv_file
from metamargin.report.results import Result, results_of
from metamargin.report.summary import KEYS, identify

CLASS_COLUMNS = (*KEYS, "class", "queries", "accuracy")
CONFUSION_COLUMNS = (*KEYS, "class", "predicted", "queries")


def class_rows(study: Study) -> list[Row]:
    """Return a row for each test class that has queries, in each finished cell."""
    rows = []
    for result in results_of(study.cells):
        matrix, totals = _matrix(result), Counter[str]()
        for (true, _), queries in matrix.items():
            totals[true] += queries
        for name, total in totals.items():
            accuracy = round(100 * matrix.get((name, name), 0) / total, 4)
            own = {"class": name, "queries": total, "accuracy": accuracy}
            rows.append(identify(result.cell, result.rho) | own)
    return rows


def confusion_rows(study: Study) -> list[Row]:
    """Return a row for each entry that is not zero, of each finished cell's confusion matrix."""
    return [
        identify(result.cell, result.rho) | {"class": true, "predicted": said, "queries": queries}
        for result in results_of(study.cells)
        for (true, said), queries in _matrix(result).items()
    ]


def _matrix(result: Result) -> dict[tuple[str, str], int]:
    """It is empty for a model that release 0.1 scored."""
    names, entries = [*result.record.get("classes", ())], result.record.get("confusion_matrix", ())
    return {(names[true], names[said]): queries for true, said, queries in entries}


REPORTS = [
    csv_file("classes", CLASS_COLUMNS, class_rows),
    csv_file("confusion", CONFUSION_COLUMNS, confusion_rows),
]
