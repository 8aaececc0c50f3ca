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
from metamargin.storage.files import write_csv, write_text

Row = dict[str, Any]
Writer = Callable[[Study, Path], None]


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
    #: Its part of the page: a template, from the package's folder, that is given `rows`.
    section: str = ""
    rows: Callable[[Study], Sequence[Any]] | None = None
    #: What the workflow's last message says of it, or of its folder.
    about: str = ""

    @property
    def is_table(self) -> bool:
        """Return whether it is LaTeX or CSV, which can be written early, with gaps."""
        return self.path.endswith((".csv", ".tex"))

    @property
    def pattern(self) -> str:
        """Return a regular expression for its path in any study."""
        return f"(?:{self.varies})".join(map(re.escape, self.path.split("{}")))


def lazy(function: str) -> Writer:
    """Return a writer that imports "module:function", under metamargin, only when it is called.

    Planning imports every declaration, and may have no Matplotlib.
    """
    return lambda study, path: resolve_name(f"metamargin.{function}")(study, path)


def latex_table(name: str, text: Callable[[Study], str], **fields: Any) -> Report:
    """Declare tables/NAME.tex."""
    fields["about"] = "each table, to \\input"
    return Report(f"tables/{name}.tex", lambda study, to: write_text(to, text(study)), **fields)


def csv_file(
    name: str, columns: Sequence[str], rows: Callable[[Study], Sequence[Row]], **fields: Any
) -> Report:
    """Declare NAME.csv, beside summary.csv."""

    def write(study: Study, path: Path) -> None:
        write_csv(path, columns, map(rounded, rows(study)))

    return Report(f"{name}.csv", write, rows=rows, **fields)


def figure(name: str, draw: str, **fields: Any) -> Report:
    """Declare figures/NAME as PDF, PNG and CSV, all written by "module:function"."""
    fields["about"] = "each figure, as PDF, PNG and CSV"
    return Report(f"figures/{name}.pdf", lazy(draw), companions=(".png", ".csv"), **fields)


def rounded(row: Mapping[str, Any]) -> Row:
    """Return a row with its floats at seven significant digits."""
    return {key: float(f"{x:.7g}") if isinstance(x, float) else x for key, x in row.items()}
