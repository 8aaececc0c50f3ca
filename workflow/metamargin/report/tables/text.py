"""Tables as plain text, for a terminal."""

import textwrap

from metamargin.report.results import Gap
from metamargin.report.tables.table import Entry, Math, Number, Span, Table, Text
from metamargin.wording import columns

LINE_WIDTH = 79


def render(table: Table) -> str:
    """Return a table's caption, aligned columns and notes. A column's heading names its group."""
    headings = [*map(plain, table.stubs)]
    for group in table.groups:
        headings += [f"{group.heading} {plain(column)}".strip() for column in group.columns]
    rows = [
        [*map(plain, row), *[""] * (len(headings) - len(row))]
        for section in table.sections
        for row in section
    ]
    notes = textwrap.wrap(table.footer, LINE_WIDTH)
    return "\n".join([table.caption, columns([headings, *rows]), *notes])


def plain(entry: Entry) -> str:
    """Return an entry's words, with its mark in brackets unless that is a star."""
    match entry:
        case Number():
            return " ± ".join(entry.digits()) + _mark(entry.mark)
        case Text():
            words = [entry.verdict and f"{entry.verdict.capitalize()}.", entry.text, entry.aside]
            return " ".join(filter(None, words)) + _mark(entry.mark)
        case Math(text) | Span(text) | str(text):
            return text
        case Gap():
            return entry.value
    return "–"


def _mark(mark: str) -> str:
    return f" ({mark})" if mark.isalnum() else mark
