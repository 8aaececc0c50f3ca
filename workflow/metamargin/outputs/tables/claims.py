"""The table and the CSV file of the papers' claims."""

from itertools import chain

from metamargin.papers import paper_packages, papers, shows_claims
from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.declaration import Row, csv_file, table_file
from metamargin.report.tables.table import Entry, Table, Text
from metamargin.report.verdicts.claims import COLUMNS


def claim_rows(study: Study) -> list[Row]:
    """Return a row for each claim of each paper that concerns the study."""
    return [row for package in paper_packages() for row in package.claim_rows(study)]


def claim_tables(study: Study) -> list[Table]:
    """Return the table of each claim's verdict on this study and on the published accuracies."""
    rows = claim_rows(study)
    cited = {paper.key: paper for paper in papers() for row in rows if row["paper"] == paper.key}
    sources = {data: None for row in rows if (data := row["tested_on"])}
    marks = {data: chr(ord("a") + number) for number, data in enumerate(sources)}

    def entries(row: Row) -> list[Entry]:
        return [
            f"{cited[row['paper']].claim_prefix}{row['number']}",
            Text(f"{row['claim']} Test: {row['test']}", 0.32),
            Text(row["figures"], 0.28, row["verdict"], mark=marks.get(row["tested_on"], "")),
            Text(row["published_figures"], 0.28, row["published_verdict"]),
        ]

    of_losses = any("Δ" in row["test"] for row in rows)
    notes = [
        "Δ is multi-margin minus cross-entropy accuracy, in points." if of_losses else "",
        "The tests are ours.",
        "A claim is supported, or contradicted, only if the 95% intervals leave no doubt.",
        "Published accuracies cannot be paired: their intervals count only where a test says so.",
        *(
            f"{paper.claim_prefix} marks a claim of {paper.citation}."
            for paper in cited.values()
            if paper.claim_prefix
        ),
        *(f"({mark}) Tested on {data}" for data, mark in marks.items()),
    ]
    caption = "The published claims, checked on this study and on the published accuracies."
    stubs = ["", "Claim", "This study", "Published accuracies"]
    return [Table("claims", caption, stubs, [], [[entries(row)] for row in rows], notes)]


def _cells(study: Study) -> list[Cell]:
    return [*chain(study.cells, *study.sweep_cells.values())]


REPORTS = [
    csv_file("claims", COLUMNS, claim_rows, cells=_cells, shown=shows_claims),
    table_file(
        "claims", claim_tables, "Claims", cells=_cells, shown=shows_claims, after_figures=True
    ),
]
