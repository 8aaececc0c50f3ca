"""Hao et al. (2019): SAML, and the supplement that compares its metrics."""

from functools import partial

from metamargin.papers.hao2019.claims import claim_rows
from metamargin.papers.hao2019.paper import PAPER, aligned_cells
from metamargin.papers.hao2019.tables import DATASETS, cells_of, saml_tables
from metamargin.report.declaration import Report, lazy, table_file

__all__ = ["PAPER", "REPORTS", "claim_rows"]

REPORTS = [
    *(
        table_file(name, partial(saml_tables, name), "Published", cells=partial(cells_of, name))
        for name in DATASETS
    ),
    Report(
        "alignments/{}.png",
        lazy("papers.hao2019.alignments:draw_alignments"),
        aligned_cells,
        varies="[0-9]+-[^/]*",
        needs_images=True,
        needs_model=True,
        heading="The regions that are matched",
        about="the regions that a model matches",
    ),
]
