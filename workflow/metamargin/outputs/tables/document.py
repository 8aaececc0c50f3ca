"""tables.tex: all of a study's tables in one document."""

from pathlib import Path

from metamargin.planning.study import Study
from metamargin.report.declaration import Report
from metamargin.report.tables import latex
from metamargin.storage.files import write_text

#: The folder, inside a study's, of the tables that are written before it ends.
PARTIAL = "partial"


def write_document(study: Study, path: Path) -> None:
    """Copy the tables that lie beside `path` into one LaTeX document."""
    from metamargin.outputs.registry import shown  # which imports this module

    tables = [path.parent / name for name in shown(study) if name.startswith("tables/")]
    title = f"metamargin: study {study.name}"
    if path.parent == Path(study.folder, PARTIAL):
        title, tables = f"{title} (partial results)", [file for file in tables if file.exists()]
    write_text(path, latex.document(title, [table.read_text("utf-8") for table in tables]))


REPORTS = [
    Report("tables.tex", write_document, includes="tables/.*", about="every table, for pdflatex")
]
