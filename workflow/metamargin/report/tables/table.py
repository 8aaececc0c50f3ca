"""A table, before it is typeset. Every string in it is plain text, which the renderers escape."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from metamargin.report.results import Estimate, Gap


@dataclass(frozen=True)
class Number:
    """A number, and what follows its ±."""

    value: float
    spread: float | None = None
    #: A format specification. None gives three decimals below 1, and about three digits above.
    format: str | None = ".2f"
    bold: bool = False
    #: A superscript that the notes explain.
    mark: str = ""

    def digits(self) -> list[str]:
        """Return the value as text, and then the spread if there is one."""
        value = format(self.value, self.format or _three_digits(self.value))
        if self.spread is None:
            return [value]
        return [value, format(self.spread, (self.format or _three_digits(self.spread)).lstrip("+"))]


@dataclass(frozen=True)
class Text:
    """Words that need more than a plain string gives."""

    text: str = ""
    #: The share of a line's width at which it wraps, or 0 if it does not.
    width: float = 0
    #: A verdict that leads the text, in bold if it is one of `DECISIVE`.
    verdict: str = ""
    #: Words in small type that follow the text.
    aside: str = ""
    mark: str = ""


class Math(NamedTuple):
    """A formula of ours, as plain text and, where that differs, as LaTeX. Never a user's text."""

    text: str
    latex: str = ""


class Span(NamedTuple):
    """The reason that a row has no values, which takes the place of them all."""

    reason: str


#: None is a dash.
Entry = str | Number | Text | Math | Span | Gap | None
DECISIVE = ("supported", "contradicted")


class Group(NamedTuple):
    """Columns of values under one heading, which may be empty."""

    heading: str
    columns: Sequence[Entry]


@dataclass(frozen=True)
class Table:
    """Columns that name a row, the stubs, and then groups of values."""

    #: The end of its LaTeX label.
    name: str
    caption: str
    stubs: Sequence[Entry]
    groups: Sequence[Group]
    #: Rows, in sections that are set a little apart.
    sections: Sequence[Sequence[Sequence[Entry]]]
    #: Sentences. Empty ones are left out.
    notes: Sequence[str] = ()
    #: How many groups fit across a printed page, if not all do.
    groups_across: int | None = None

    @property
    def headings(self) -> list[Entry]:
        """Return each column's own heading."""
        return [*self.stubs, *(column for group in self.groups for column in group.columns)]

    @property
    def footer(self) -> str:
        """Return the notes as one paragraph."""
        return " ".join(filter(None, self.notes))

    def parts(self) -> list["Table"]:
        """Return tables that each fit across a page, and repeat the stubs."""
        if not self.groups_across:
            return [self]
        parts, stubs = [], len(self.stubs)
        end = stubs
        for first in range(0, len(self.groups), self.groups_across):
            groups = self.groups[first : first + self.groups_across]
            start, end = end, end + sum(len(group.columns) for group in groups)
            sections = [[[*row[:stubs], *row[start:end]] for row in rows] for rows in self.sections]
            parts.append(replace(self, groups=groups, sections=sections))
        return parts


def accuracy_entry(found: Estimate | Gap | None, *, bold: bool = False, mark: str = "") -> Entry:
    """Return an accuracy with its interval, or the reason that there is none."""
    if isinstance(found, Estimate):
        return Number(found.accuracy, found.ci95, bold=bold, mark=mark)
    return found


def section(title: Entry, rows: Iterable[Sequence[Entry]]) -> list[list[Entry]]:
    """Return the rows behind a further stub, in which only the first has the title."""
    return [["" if number else title, *row] for number, row in enumerate(rows)]


def _three_digits(value: float) -> str:
    if value >= 1e5:
        return ".1e"
    return ".3f" if value < 1 else f",.{max(0, 2 - int(math.log10(value)))}f"
