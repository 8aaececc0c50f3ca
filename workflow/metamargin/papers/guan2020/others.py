"""What other people published for the paper's methods: on its datasets, and on further ones."""

from collections.abc import Iterable

from metamargin.catalogue import CONV4, parts_of
from metamargin.papers.guan2020.paper import PAPER
from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.grid import Grid
from metamargin.report.results import Estimate, Gap
from metamargin.report.tables import latex

OTHERS = PAPER.read("others.csv")
LOSS = "cross_entropy"
HEADINGS = ("Dataset", "Method", "Shots", "Ours", "Published", "Source", "Recipe")
CAPTION = "Other people's published test accuracies (%), with Conv-4"
NOTE = (
    "None of them was rerun here. Ours are with cross-entropy and this study's recipe, so a "
    "difference may come from the recipe or the data."
)


def others_in(study: Study) -> list[dict[str, str]]:
    """Return the published rows whose dataset, method, way and shot the study has."""
    return [row for row in OTHERS if _cells_like(row, study, study.cells)]


def _cells_like(row: dict[str, str], study: Study, cells: Iterable[Cell]) -> list[Cell]:
    """Those with a published row's dataset, method, way and shot, in any variant with Conv-4."""
    wanted = (row["dataset"], row["method"], int(row["way"]), int(row["shot"]))
    return [
        cell
        for cell in cells
        if (cell.dataset, parts_of(cell.method)[0], study.settings["way"], cell.shot) == wanted
        and study.settings_of(cell.method)["backbone"] == CONV4
    ]


def lines(study: Study) -> list[tuple[str, ...]]:
    """Return the table's rows, as plain text. A plug-in or a user's namesake dataset gets none."""
    found: list[tuple[str, ...]] = []
    cells = PAPER.cells(study)
    for row in OTHERS:
        grid = Grid(_cells_like(row, study, cells))
        for method, info in grid.methods.items():
            ours = grid.entry(method, int(row["shot"]), LOSS)
            text = ours.value if isinstance(ours, Gap) else "–"
            text = f"{ours.accuracy:.2f} ± {ours.ci95:.2f}" if isinstance(ours, Estimate) else text
            theirs = " ± ".join(filter(None, (row["accuracy"], row["ci95"])))
            titles = (study.datasets[row["dataset"]].title, info.title, row["shot"])
            found.append((*titles, text, theirs, row["source"], row["recipe"]))
    return found


def others_table(study: Study) -> str:
    """Return the rows as a LaTeX table, or a comment if there are none."""
    rows = [[*map(latex.escape, line)] for line in lines(study)]
    if not rows:
        return "% We know of no other published accuracy for this study's cells.\n"
    for row in rows:
        row[-2:] = (latex.paragraph(x.replace("/", r"/\allowbreak{}"), 0.17) for x in row[-2:])
    caption = f"{CAPTION}, {study.settings['way']}-way."
    tabular = latex.tabular(HEADINGS, [], [rows])
    return latex.table(caption, f"tab:{study.label}-published-others", [tabular], [NOTE])


def section(study: Study) -> list[object]:
    """Return what the page's template shows: the caption, headings, rows and note."""
    return [CAPTION, HEADINGS, lines(study), NOTE]
