"""Gains, comparisons, claims and bounds as plain rows, for the CSV files, tables and page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from metamargin.planning.study import Study
from metamargin.report.verdicts import claims, comparisons, gains
from metamargin.storage.files import write_csv
from metamargin.theory.reports import rows as bounds

COLUMNS_AND_ROWS = {
    "gains": (gains.COLUMNS, gains.gain_rows),
    "comparisons": (
        comparisons.COLUMNS,
        lambda study: [each.row() for each in comparisons.compare(study.cells)],
    ),
    "claims": (claims.COLUMNS, claims.claim_rows),
    "bounds": (bounds.COLUMNS, bounds.bound_rows),
}


def rows_of(study: Study, name: str) -> list[dict[str, Any]]:
    return COLUMNS_AND_ROWS[name][1](study)


def write_sheet(study: Study, name: str, path: Path) -> None:
    write_csv(path, COLUMNS_AND_ROWS[name][0], map(rounded, rows_of(study, name)))


def rounded(row: Mapping[str, Any]) -> dict[str, Any]:
    return {key: float(f"{x:.7g}") if isinstance(x, float) else x for key, x in row.items()}
