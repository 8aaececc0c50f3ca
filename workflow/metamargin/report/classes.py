"""classes.csv, with each test class's accuracy, and confusion.csv, with the confusion matrices."""

from collections import Counter

from metamargin.planning.study import Study
from metamargin.report.declaration import Row, csv_file
from metamargin.report.results import Result, results_of
from metamargin.report.summary import KEYS, identify

CLASS_COLUMNS = (*KEYS, "class", "queries", "accuracy", "name")
CONFUSION_COLUMNS = (*KEYS, "class", "predicted", "queries", "name", "predicted_name")


def class_rows(study: Study) -> list[Row]:
    """Return a row for each test class that has queries, in each finished cell."""
    rows = []
    for result in results_of(study.cells):
        matrix, totals, names = _matrix(result), Counter[str](), result.class_names
        for (true, _), queries in matrix.items():
            totals[true] += queries
        for name, total in totals.items():
            accuracy = round(100 * matrix.get((name, name), 0) / total, 4)
            own = {
                "class": name,
                "queries": total,
                "accuracy": accuracy,
                "name": names.get(name, name),
            }
            rows.append(identify(result.cell, result.rho) | own)
    return rows


def confusion_rows(study: Study) -> list[Row]:
    """Return a row for each entry that is not zero, of each finished cell's confusion matrix."""
    rows = []
    for result in results_of(study.cells):
        run, names = identify(result.cell, result.rho), result.class_names
        for (true, said), queries in _matrix(result).items():
            in_words = {"name": names.get(true, true), "predicted_name": names.get(said, said)}
            rows.append(run | {"class": true, "predicted": said, "queries": queries} | in_words)
    return rows


def _matrix(result: Result) -> dict[tuple[str, str], int]:
    """It is empty for a model that release 0.1 scored."""
    names, entries = [*result.record.get("classes", ())], result.record.get("confusion_matrix", ())
    return {(names[true], names[said]): queries for true, said, queries in entries}


REPORTS = [
    csv_file("classes", CLASS_COLUMNS, class_rows),
    csv_file("confusion", CONFUSION_COLUMNS, confusion_rows),
]
