"""Guan, Lu, Xiang and Hospedales (2020): the margin losses, on six methods."""

from metamargin.papers.guan2020 import tables
from metamargin.papers.guan2020.claims import claim_rows
from metamargin.papers.guan2020.paper import PAPER
from metamargin.report.declaration import figure, table_file

__all__ = ["PAPER", "REPORTS", "claim_rows"]

_DRAW = "papers.guan2020.figures:draw_"
REPORTS = [
    table_file("published", tables.published_tables, "Published", cells=tables.cells_of),
    figure("figure1a", f"{_DRAW}budgets", cells=lambda study: study.sweep_cells["train_episodes"]),
    figure("figure1b", f"{_DRAW}rhos", cells=lambda study: study.sweep_cells["rhos"]),
]
