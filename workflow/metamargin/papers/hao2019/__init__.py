"""Hao et al. (2019): SAML, and the supplement that compares its metrics."""

from functools import partial

from metamargin.papers.hao2019 import tables
from metamargin.papers.hao2019.claims import claim_rows
from metamargin.papers.hao2019.paper import PAPER, aligned_cells
from metamargin.report.declaration import Report, latex_table, lazy

__all__ = ["PAPER", "REPORTS", "claim_rows"]

REPORTS = [
    *(
        latex_table(name, partial(tables.text, name), cells=partial(tables.cells_of, name))
        for name in tables.DATASETS
    ),
    Report(
        "alignments/{}.png",
        lazy("papers.hao2019.alignments:draw_alignments"),
        aligned_cells,
        varies="[0-9]+-[^/]*",
        needs_images=True,
        needs_model=True,
        section="papers/hao2019/alignments.html.j2",
        rows=lambda study: [*aligned_cells(study).items()],
        about="the regions that a model matches",
    ),
]
