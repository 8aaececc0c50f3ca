"""One table, as LaTeX, HTML and text."""

import math

import pytest

from metamargin.report.results import Gap
from metamargin.report.tables import html, latex, text
from metamargin.report.tables.table import Group, Math, Number, Span, Table, Text


def alone(entry):
    return Table("one", "Caption", ["Name"], [Group("", ["Value"])], [[["row", entry]]])


@pytest.mark.parametrize(
    ("entry", "as_latex", "as_html", "as_text"),
    [
        (Number(70, 0.5, bold=True), r"$\mathbf{70.00} \pm 0.50$", "<b>70.00 ± 0.50</b>", "± 0.50"),
        (Number(1, 2, "+.1f", mark="*"), r"$+1.0 \pm 2.0$\rlap{$^*$}", "<sup>*</sup>", "± 2.0*"),
        (Number(1234.5, format=None), "$1{,}234$", ">1,234<", "1,234"),
        (Number(123456, format=None), r"$1.2{\cdot}10^{5}$", ">1.2e+05<", "1.2e+05"),
        (Number(math.inf, format=None), r"$\infty$", ">inf<", "inf"),
        (Math("<0.001"), "$<0.001$", ">&lt;0.001<", "<0.001"),
        (Gap.FAILED, r"\emph{failed}", ">failed<", "failed"),
        (None, "& -- ", ">–<", "–"),
    ],
)
def test_an_entry(entry, as_latex, as_html, as_text):
    assert as_latex in latex.tabular(alone(entry))
    assert as_html in html.render(alone(entry))
    assert text.render(alone(entry)).endswith(as_text)


def test_text_is_escaped_once_wherever_it_stands():
    name = "<i>&_"
    rows = [[name, name, Text(name, 0.2, aside=name)], [name, Span(name)]]
    table = Table("one", name, [name], [Group(name, [name, name])], [rows], [name])
    assert latex.render(table, "study").count(r"\textless{}i\textgreater{}\&\_") == 12
    assert html.render(table).count("&lt;i&gt;&amp;_") == 12
    assert text.render(table).count(name) == 13  # each column's heading repeats its group's


def test_groups_that_do_not_fit_continue_below_with_the_stubs():
    groups = [Group("A", ["x", "y"]), Group("B", ["x"]), Group("C", ["x", "y"])]
    table = Table("wide", "", ["Name"], groups, [[["row", *"12345"]]], groups_across=2)
    assert [part.sections for part in table.parts()] == [[[["row", *"123"]]], [[["row", *"45"]]]]
