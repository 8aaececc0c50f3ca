"""The accuracies in the tables of Guan, Lu, Xiang and Hospedales."""

from functools import cache

from metamargin.report.published import rows_of_paper
from metamargin.report.results import Estimate

GUAN = "guan"


@cache
def published() -> dict[tuple[str, str, int, str], Estimate]:
    """By dataset, method, shot and loss."""
    found = {}
    for row in rows_of_paper(GUAN):
        key = (row["dataset"], row["method"], int(row["shot"]), row["loss"])
        found[key] = Estimate(float(row["accuracy"]), float(row["ci95"]))
    return found
