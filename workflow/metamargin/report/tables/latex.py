"""Tables as LaTeX that needs booktabs alone, in which any text stays text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from metamargin.report.results import Gap
from metamargin.report.tables.table import DECISIVE, Entry, Math, Number, Span, Table, Text
from metamargin.storage.files import readable

SYMBOLS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    "`": r"\`{}",
    "[": "{[}",
    "]": "{]}",
    "’": "'",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "−": "$-$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "→": r"$\rightarrow$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "α": r"$\alpha$",
    "≤": r"$\le$",
    **{"ρ": r"$\rho$", "δ": r"$\delta$", "Δ": r"$\Delta$"},
    **{"Γ": r"$\Gamma$", "Φ": r"$\Phi$", "Ψ": r"$\Psi$"},
    "ß": r"\ss{}",
    **{"æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}"},
    **{"ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}"},
}
#: Combining characters, and the commands that set them.
ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)


def escape(text: str) -> str:
    """Return text as LaTeX. A character that pdflatex has no glyph for becomes its code point."""
    text = re.sub(r"\s+", " ", unicodedata.normalize("NFC", text))
    # TeX would join hyphens into a dash.
    return re.sub(r"-(?=-)", "-{}", "".join(map(_character, readable(text))))


def _character(character: str) -> str:
    if character in SYMBOLS:
        return SYMBOLS[character]
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if not (" " <= letter <= "~" and all(mark in ACCENTS for mark in marks)):
        return f"{{[}}U+{ord(character):04X}{{]}}"
    for mark in marks:
        letter = f"\\{ACCENTS[mark]}{{{letter}}}"
    return letter


def render(table: Table, study_label: str) -> str:
    """Return a floating table, with its caption, label and notes."""
    return "\n".join(
        [
            r"\begin{table*}[tbp]",
            r"\centering",
            rf"\caption{{{escape(table.caption)}}}",
            rf"\label{{tab:{study_label}-{table.name}}}",
            r"\smallskip\small\setlength{\tabcolsep}{4.5pt}",
            "\n\\par\\medskip\n".join(map(tabular, table.parts())),
            rf"\par\smallskip\parbox{{0.92\linewidth}}{{\footnotesize {escape(table.footer)}}}",
            "\\end{table*}\n",
        ]
    )


def tabular(table: Table) -> str:
    """Return a table's headings and rows alone."""
    stubs, width = len(table.stubs), len(table.headings)
    top, rules, last = [""] * stubs, [], stubs
    for heading, columns in table.groups:
        first, last = last + 1, last + len(columns)
        top.append(rf"\multicolumn{{{len(columns)}}}{{c}}{{{escape(heading)}}}")
        if heading:
            rules.append(rf"\cmidrule(lr){{{first}-{last}}}")
    sections = ("\n".join(_row(row, width) for row in rows) for rows in table.sections)
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{'l' * stubs}{'c' * (width - stubs)}}}",
            r"\toprule",
            *([" & ".join(top) + r" \\", " ".join(rules)] if rules else []),
            _row(table.headings, width),
            r"\midrule",
            "\n\\addlinespace\n".join(sections),
            r"\bottomrule",
            r"\end{tabular}",
        ]
    )


def document(title: str, fragments: Iterable[str]) -> str:
    """Return a document with the fragments copied in, so that it compiles from any folder."""
    return "\n".join(
        [
            r"\documentclass{article}",
            r"\usepackage[a4paper,margin=18mm]{geometry}",
            r"\usepackage{booktabs}",
            r"\renewcommand{\topfraction}{1}\renewcommand{\textfraction}{0}",
            r"\extrafloats{200}",
            r"\setcounter{topnumber}{9}\setcounter{totalnumber}{9}",
            rf"\pagestyle{{myheadings}}\markright{{{escape(title)}}}",
            "\\begin{document}\n\\null\n",
            *fragments,
            "\\end{document}\n",
        ]
    )


def _row(entries: Sequence[Entry], width: int) -> str:
    return " & ".join(_entry(entry, width - i) for i, entry in enumerate(entries)) + r" \\"


def _entry(entry: Entry, columns_left: int) -> str:
    match entry:
        case Number():
            return _number(entry)
        case Text():
            return _text(entry)
        case Math():
            return f"${entry.latex or entry.text}$"
        case Span():
            return rf"\multicolumn{{{columns_left}}}{{c}}{{\emph{{{escape(entry.reason)}}}}}"
        case Gap():
            return rf"\emph{{{entry.value}}}"
    return "--" if entry is None else escape(entry)


def _number(number: Number) -> str:
    parts = []
    for digits in number.digits():
        mantissa, _, power = digits.replace(",", "{,}").replace("inf", r"\infty").partition("e")
        parts.append(rf"{mantissa}{{\cdot}}10^{{{int(power)}}}" if power else mantissa)
    if number.bold:
        parts[0] = rf"\mathbf{{{parts[0]}}}"
    mark = rf"\rlap{{$^{number.mark}$}}" if number.mark else ""
    return "$" + r" \pm ".join(parts) + "$" + mark


def _text(entry: Text) -> str:
    text = escape(entry.text)
    if entry.verdict:
        style = "textbf" if entry.verdict in DECISIVE else "emph"
        text = rf"\{style}{{{escape(entry.verdict.capitalize())}.}} {text}"
    if entry.aside:
        text += rf" {{\scriptsize {escape(entry.aside)}}}"
    if entry.mark:
        text += f"$^{{{entry.mark}}}$"
    if not entry.width:
        return text
    text = text.replace("/", r"/\allowbreak{}")
    return rf"\parbox[t]{{{entry.width}\linewidth}}{{\raggedright {text}\strut}}"
