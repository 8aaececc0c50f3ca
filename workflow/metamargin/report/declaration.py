"""How a module declares a report: its path, what it is made from, and what writes it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.tables import latex
from metamargin.report.tables.table import Table
from metamargin.storage.files import write_csv, write_text

Row = dict[str, Any]
Writer = Callable[[Study, Path], None]
NO_TABLE = "% This study has no such table.\n"


@dataclass(frozen=True)
class Report:
    """A file that a study may have, or a family of them."""

    #: From the study's folder. A family has "{}" in it, which stands for a match of `varies`.
    path: str
    write: Writer
    #: The cells that it is made from, and for a family those of each "{}". No cells, no file.
    cells: Callable[[Study], Sequence[Cell] | Mapping[str, Sequence[Cell]]] = attrgetter("cells")
    varies: str = ""
    #: The suffixes of the files that `write` leaves beside it.
    companions: tuple[str, ...] = ()
    #: Whether it also reads its cells' measurements, their images, and one of their models.
    needs_measurements: bool = False
    needs_images: bool = False
    needs_model: bool = False
    #: A regular expression for the earlier reports that it copies in.
    includes: str = ""
    #: The heading that the page shows it under, and the tables to show there if it is no picture.
    heading: str = ""
    tables: Callable[[Study], Sequence[Table]] | None = None
    #: Whether the page has it after the study's own results and figures.
    after_figures: bool = False
    #: What the workflow's last message says of it, or of its folder.
    about: str = ""
    #: Whether the page and tables.tex have it. It is written either way.
    shown: Callable[[Study], bool] = lambda study: True

    @property
    def is_table(self) -> bool:
        """Return whether it is LaTeX or CSV, which can be written early, with gaps."""
        return self.path.endswith((".csv", ".tex"))

    @property
    def pattern(self) -> str:
        """Return a regular expression for its path in any study."""
        return f"(?:{self.varies})".join(map(re.escape, self.path.split("{}")))


def bare(path: Path) -> Path:
    """Return where a table or figure goes without its caption, title and notes."""
    return path.parent.with_name("bare") / path.name


def by_products(path: Path) -> list[Path]:
    """Return the files that a report's job leaves, and that no rule declares."""
    return [bare(path)] if path.match("tables/*.tex") or path.match("figures/*.pdf") else []


def lazy(function: str) -> Writer:
    """Return a writer that imports "module:function", under metamargin, only when it is called.

    Planning imports every declaration, and may have no Matplotlib.
    """
    return lambda study, path: resolve_name(f"metamargin.{function}")(study, path)


def write_tables(study: Study, path: Path, tables: Sequence[Table]) -> None:
    """Write tables as LaTeX to tables/NAME.tex, and their tabulars alone to bare/NAME.tex."""
    tabulars = "\n".join(f"{latex.tabular(part)}\n" for table in tables for part in table.parts())
    write_text(bare(path), tabulars or NO_TABLE)
    write_text(path, "\n".join(latex.render(table, study.label) for table in tables) or NO_TABLE)


def table_file(
    name: str, tables: Callable[[Study], Sequence[Table]], heading: str, **fields: Any
) -> Report:
    """Declare tables/NAME.tex, whose tables the page shows under `heading`."""

    def write(study: Study, path: Path) -> None:
        write_tables(study, path, tables(study))

    fields["about"] = "each table, to \\input"
    return Report(f"tables/{name}.tex", write, heading=heading, tables=tables, **fields)


def csv_file(
    name: str,
    columns: Sequence[str] | Callable[[Study], Sequence[str]],
    rows: Callable[[Study], Sequence[Row]],
    **fields: Any,
) -> Report:
    """Declare NAME.csv, beside summary.csv."""

    def write(study: Study, path: Path) -> None:
        write_csv(path, columns(study) if callable(columns) else columns, map(rounded, rows(study)))

    return Report(f"{name}.csv", write, **fields)


def figure(name: str, draw: str, **fields: Any) -> Report:
    """Declare figures/NAME as PDF, PNG and CSV, all written by "module:function"."""
    fields["about"] = "each figure, as PDF, PNG and CSV"
    return Report(f"figures/{name}.pdf", lazy(draw), companions=(".png", ".csv"), **fields)


def rounded(row: Mapping[str, Any]) -> Row:
    """Return a row with its floats at seven significant digits."""
    return {key: float(f"{x:.7g}") if isinstance(x, float) else x for key, x in row.items()}
