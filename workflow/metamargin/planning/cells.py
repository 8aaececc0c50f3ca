"""A study's tables and figures: their names, and the cells that they show."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from metamargin.catalogue import LossInfo, MethodInfo
from metamargin.planning.jobs import Evaluation
from metamargin.planning.measurements import Measurement

#: The name of the figure that each sweep gives.
FIGURES = {"train_episodes": "figure1a", "rhos": "figure1b"}
#: The datasets on which the paper published results.
PUBLISHED_DATASETS = ("mini_imagenet", "cub", "mini_to_cub")
#: The dataset of each table in SAML's supplement.
SAML_TABLES = {"saml_table6": "mini_imagenet", "saml_table7": "cub", "saml_table8": "mini_imagenet"}
#: The tables whose figures are also in a CSV file of the same name, beside summary.csv.
SHEETS = ("gains", "comparisons", "claims", "bounds")
#: The files that every study has.
ALWAYS = ("summary.csv", "episodes.csv", "tables.tex", "report.html")
FIGURE_KINDS = ("pdf", "png", "csv")
#: Patterns of all the reports that any study may have.
REPORTS = [
    *ALWAYS,
    *(f"{name}.csv" for name in SHEETS),
    *(
        f"tables/{name}.tex"
        for name in ("table[0-9]", "table[0-9][0-9]", "published", *SAML_TABLES, *SHEETS)
    ),
    *(
        f"figures/{name}.{kind}"
        for name in (*FIGURES.values(), "theory", "margins")
        for kind in FIGURE_KINDS
    ),
    "alignments/[0-9]*.png",
]


@dataclass(frozen=True)
class Cell:
    """One seed's entry in a table or figure. Of several candidates, validation chooses one."""

    dataset: str
    #: A row of the tables: "method" or "method/variant".
    method: str
    loss: str
    shot: int
    seed: int
    candidates: tuple[Evaluation, ...]
    info: MethodInfo
    loss_info: LossInfo


@dataclass(frozen=True)
class Exhibit:
    """A table or a figure."""

    name: str
    cells: tuple[Cell, ...]
    #: Cells that have no entry of their own, but whose results it depends on.
    context: tuple[Cell, ...] = ()
    measurements: tuple[Measurement, ...] = ()

    @property
    def inputs(self) -> list[str]:
        measured = dict.fromkeys(each.path for each in self.measurements)
        return [*evaluation_files(self.cells + self.context), *measured]

    @property
    def images(self) -> list[str]:
        """The splits and episodes of its cells, for an exhibit that shows their images."""
        return sorted({path for cell in self.cells for path in cell.candidates[0].inputs})


def evaluation_files(cells: Iterable[Cell]) -> list[str]:
    return list(dict.fromkeys(each.path for cell in cells for each in cell.candidates))


def remove_reports(folder: Path) -> None:
    """A user's own files among them stay."""
    for pattern in REPORTS:
        for path in folder.glob(pattern):
            path.unlink()
