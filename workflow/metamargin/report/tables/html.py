"""Tables as HTML, in which any text stays text. The page's style sheet has the classes."""

from collections.abc import Sequence

from markupsafe import Markup

from metamargin.report.tables.table import Entry, Number, Span, Table, Text
from metamargin.report.tables.text import plain


def render(table: Table) -> Markup:
    """Return a table, with its caption and notes. On a narrow screen it scrolls."""
    rows = [_row(table, table.headings, "th")]
    if any(group.heading for group in table.groups):
        spans = [(len(table.stubs), ""), *((len(x.columns), x.heading) for x in table.groups)]
        cells = (Markup('<th colspan="{}">{}</th>').format(*span) for span in spans)
        rows.insert(0, Markup("<tr>{}</tr>").format(Markup().join(cells)))
    rows += [_row(table, row, "td") for section in table.sections for row in section]
    return Markup(
        '<p class="caption">{}</p>\n<div class="scroll"><table>\n{}\n</table></div>\n'
        '<p class="note">{}</p>\n'
    ).format(table.caption, Markup("\n").join(rows), table.footer)


def _row(table: Table, entries: Sequence[Entry], tag: str) -> Markup:
    cells = []
    for column, entry in enumerate(entries):
        if isinstance(entry, Span):
            attributes = f' colspan="{len(table.headings) - column}"'
        elif isinstance(entry, Text) and entry.width:
            attributes = ' class="wraps"'
        else:
            attributes = ' class="number"' if column >= len(table.stubs) else ""
        cells.append(Markup(f"<{tag}{attributes}>{{}}</{tag}>").format(_entry(entry)))
    return Markup("<tr>{}</tr>").format(Markup().join(cells))


def _entry(entry: Entry) -> str:
    """Return markup, or else a plain string, which `Markup.format` escapes."""
    if isinstance(entry, Number):
        digits = " ± ".join(entry.digits())
        return _within("b", digits) if entry.bold else digits + _within("sup", entry.mark)
    if not isinstance(entry, Text):
        return plain(entry)
    verdict = Markup('<span class="{}">{}.</span>').format(
        entry.verdict, entry.verdict.capitalize()
    )
    words = [entry.verdict and verdict, entry.text, _within("small", entry.aside)]
    return Markup(" ").join(filter(None, words)) + _within("sup", entry.mark)


def _within(tag: str, text: str) -> Markup:
    return Markup(f"<{tag}>{{}}</{tag}>").format(text) if text else Markup()
