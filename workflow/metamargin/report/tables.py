"""A study's tables, in the paper's layout: methods down, shots and losses across."""

from pathlib import Path

from metamargin.files import write_text
from metamargin.report import latex
from metamargin.report.bound_tables import bound_tables
from metamargin.report.comparisons import compare
from metamargin.report.grid import Grid, method_label, typeset
from metamargin.report.notes import budget_note, data_notes, rho_note
from metamargin.report.published import published_tables
from metamargin.report.results import finished, outcome
from metamargin.report.saml.tables import SamlTable
from metamargin.report.sheets import write_sheet
from metamargin.report.summary import write_summary
from metamargin.report.verdict_tables import claims_table, comparison_tables
from metamargin.study.catalogue import LOSSES
from metamargin.study.exhibits import SAML_TABLES, SHEETS, Exhibit
from metamargin.study.plan import Study

#: More columns of accuracies than this overflow a page, so they continue below.
MOST_COLUMNS = 6
WRITERS = {"comparisons": comparison_tables, "claims": claims_table, "bounds": bound_tables}


def fragment(study: Study, name: str) -> str:
    exhibit = study.tables[name]
    if name == "published":
        return published_tables(study, exhibit.cells)
    if name in SAML_TABLES:
        return SamlTable(study, name).text()
    return WRITERS[name](study) if name in WRITERS else _accuracy_table(study, exhibit)


def write_document(
    study: Study, path: Path, fragments: list[str], *, partial: bool = False
) -> None:
    title = f"metamargin: study {study.name}" + (" (partial results)" if partial else "")
    write_text(path, latex.document(title, fragments))


def write_partial(study: Study) -> str:
    """Table what is done so far under `partial/`, and return a sentence that says so."""
    folder = Path(study.folder, "partial")
    fragments = {name: fragment(study, name) for name in study.tables}
    for name, text in fragments.items():
        write_text(folder / "tables" / f"{name}.tex", text)
    write_document(study, folder / "tables.tex", list(fragments.values()), partial=True)
    results = finished(map(outcome, study.cells))
    write_summary(folder, results)
    for name in SHEETS:
        write_sheet(study, name, folder)
    return f"{len(results)} of {len(study.cells)} results are in: {folder / 'tables.tex'}"


def _accuracy_table(study: Study, exhibit: Exhibit) -> str:
    grid, settings = Grid(exhibit.cells), study.settings
    losses = [latex.escape(LOSSES[loss].title) for loss in grid.losses]
    across = max(1, MOST_COLUMNS // len(losses))
    winners = {(each.method, each.shot, each.winner) for each in compare(exhibit.context)}
    tabulars = []
    for start in range(0, len(grid.shots), across):
        shots = grid.shots[start : start + across]
        rows = [
            [method_label(method)]
            + [
                typeset(grid.entry(method, shot, loss), bold=(method, shot, loss) in winners)
                for shot in shots
                for loss in grid.losses
            ]
            for method in grid.methods
        ]
        groups = [(f"{settings['way']}-way {shot}-shot", losses) for shot in shots]
        tabulars.append(latex.tabular(["Method"], groups, [rows]))

    seeds = f" and {len(grid.seeds)} seeds" if len(grid.seeds) > 1 else ""
    caption = (
        f"Test accuracy (%) on {study.datasets[exhibit.cells[0].dataset].title}: the mean over "
        f"{settings['test_episodes']:,} episodes{seeds}, with its 95% interval."
    )
    whole = len(grid.cells) == len(grid.methods) * len(grid.shots) * len(losses) * len(grid.seeds)
    spreads, better = grid.seed_spreads(), "loss" if seeds else "of two models"
    notes = [
        *data_notes(grid.results),
        budget_note(grid.cells),
        rho_note(grid.results),
        "Intervals cover the draw of episodes from these images, not the luck of a training run.",
        f"Between seeds, the standard deviation is at most {max(spreads):.2f}." if spreads else "",
        f"Bold marks the better {better}, where a corrected paired test finds one."
        if len(losses) > 1
        else "",
        "" if whole else "A dash marks a setting that the study leaves out.",
        grid.dagger_note,
    ]
    return latex.table(caption, f"tab:{study.label}-{exhibit.name}", tabulars, notes)
