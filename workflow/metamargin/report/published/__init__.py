"""The accuracies that the two papers print. They never stand in for ours."""

import csv
from pathlib import Path


def rows_of_paper(paper: str) -> list[dict[str, str]]:
    with Path(__file__).with_name("accuracies.csv").open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if row["paper"] == paper]
