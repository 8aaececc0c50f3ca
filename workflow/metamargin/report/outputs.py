"""Which code writes each of a study's reports.

What draws is imported late, since a table needs no Matplotlib and only an alignment needs torch.
"""

from pathlib import Path

from metamargin.papers.guan2020.tables import published_tables
from metamargin.papers.hao2019.tables import SamlTable
from metamargin.planning.cells import SAML_TABLES
from metamargin.planning.study import Study
from metamargin.report.results import finished, outcome
from metamargin.report.sheets import write_sheet
from metamargin.report.summary import write_episodes, write_summary
from metamargin.report.tables import latex
from metamargin.report.tables.accuracy import accuracy_table
from metamargin.report.tables.claims import claims_table, comparison_tables
from metamargin.report.tables.gains import gain_tables
from metamargin.storage.files import write_text
from metamargin.theory.reports.tables import bound_tables

PARTIAL = "partial"
TABLES = {
    "published": published_tables,
    "gains": gain_tables,
    "comparisons": comparison_tables,
    "claims": claims_table,
    "bounds": bound_tables,
}


def write(study: Study, report: str, folder: Path) -> None:
    """`report` is one of `study.reports`. Any of a figure's files stands for all three."""
    path = folder / report
    match report.split("/"):
        case ["summary.csv"]:
            write_summary(path, finished(map(outcome, study.cells)))
        case ["episodes.csv"]:
            write_episodes(path, finished(map(outcome, study.cells)))
        case ["tables.tex"]:
            _write_document(study, path)
        case ["tables", _]:
            write_text(path, fragment(study, path.stem))
        case ["figures", _]:
            _draw_figure(study, path.with_suffix(""))
        case ["alignments", _]:
            from metamargin.papers.hao2019.alignments import draw_alignments

            draw_alignments(study, path)
        case ["report.html"]:
            from metamargin.report.page.content import write_page

            write_page(study, path)
        case _:
            write_sheet(study, path.stem, path)


def write_tables(study: Study, folder: Path) -> None:
    """All the LaTeX and CSV files but the figures'. A result that is not in shows as a gap."""
    for report in study.reports:
        if report.endswith((".csv", ".tex")) and not report.startswith("figures/"):
            write(study, report, folder)


def write_partial(study: Study) -> str:
    """Table what is done so far, and return a sentence that says where."""
    folder = Path(study.folder, PARTIAL)
    write_tables(study, folder)
    done = len(finished(map(outcome, study.cells)))
    return f"{done} of {len(study.cells)} results are in: {folder / 'tables.tex'}"


def fragment(study: Study, name: str) -> str:
    if name in SAML_TABLES:
        return SamlTable(study, name).text()
    return TABLES[name](study) if name in TABLES else accuracy_table(study, study.tables[name])


def _write_document(study: Study, path: Path) -> None:
    """From the tables that lie beside it."""
    tables = (path.with_name("tables") / f"{name}.tex" for name in study.tables)
    title = f"metamargin: study {study.name}"
    title += " (partial results)" if path.parent == Path(study.folder, PARTIAL) else ""
    write_text(path, latex.document(title, [table.read_text("utf-8") for table in tables]))


def _draw_figure(study: Study, stem: Path) -> None:
    from metamargin.papers.guan2020.figures import draw_sweep
    from metamargin.theory.reports.figures import draw_margins, draw_theory

    {"theory": draw_theory, "margins": draw_margins}.get(stem.name, draw_sweep)(study, stem)
