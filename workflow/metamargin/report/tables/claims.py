"""The table and the CSV file of the papers' claims."""

from collections.abc import Sequence
from itertools import chain

from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.declaration import Row, csv_file, latex_table
from metamargin.report.paper import paper_packages, papers, shows_claims
from metamargin.report.tables import latex
from metamargin.report.verdicts.claims import COLUMNS


def claim_rows(study: Study) -> list[Row]:
    """Return a row for each claim of each paper that concerns the study."""
    return [row for package in paper_packages() for row in package.claim_rows(study)]


def claims_table(study: Study) -> str:
    """Return the table of each claim's verdict on this study and on the published accuracies."""
    rows = claim_rows(study)
    cited = {paper.key: paper for paper in papers() for row in rows if row["paper"] == paper.key}
    sources = {data: None for row in rows if (data := row["tested_on"])}
    marks = {data: chr(ord("a") + number) for number, data in enumerate(sources)}

    def finding(row: Row, prefix: str, mark: str = "") -> str:
        verdict = row[f"{prefix}verdict"]
        style = "textbf" if verdict in ("supported", "contradicted") else "emph"
        text = latex.escape(row[f"{prefix}figures"]) + (f"$^{mark}$" if mark else "")
        return latex.paragraph(rf"\{style}{{{verdict.capitalize()}.}} {text}", 0.28)

    sections = [
        [
            [
                f"{cited[row['paper']].claim_prefix}{row['number']}",
                latex.paragraph(latex.escape(f"{row['claim']} Test: {row['test']}"), 0.32),
                finding(row, "", marks.get(row["tested_on"], "")),
                finding(row, "published_"),
            ]
        ]
        for row in rows
    ]
    notes = [
        *claim_notes(rows),
        *(
            f"{x.claim_prefix} marks a claim of {x.citation}."
            for x in cited.values()
            if x.claim_prefix
        ),
        *(f"({mark}) Tested on {data}" for data, mark in marks.items()),
    ]
    tabular = latex.tabular(["", "Claim", "This study", "Published accuracies"], [], sections)
    caption = "The published claims, checked on this study and on the published accuracies."
    return latex.table(caption, f"tab:{study.label}-claims", [tabular], notes)


def claim_notes(rows: Sequence[Row]) -> list[str]:
    """Return the sentences that explain some rows of claims."""
    of_losses = any("Δ" in row["test"] for row in rows)
    return [
        "Δ is multi-margin minus cross-entropy accuracy, in points." if of_losses else "",
        "The tests are ours.",
        "A claim is supported, or contradicted, only if the 95% intervals leave no doubt.",
        "Published accuracies cannot be paired: their intervals count only where a test says so.",
    ]


def _cells(study: Study) -> list[Cell]:
    return [*chain(study.cells, *study.sweep_cells.values())]


REPORTS = [
    csv_file(
        "claims",
        COLUMNS,
        claim_rows,
        cells=_cells,
        shown=shows_claims,
        section="report/page/claims.html.j2",
        after_figures=True,
    ),
    latex_table("claims", claims_table, cells=_cells, shown=shows_claims),
]
