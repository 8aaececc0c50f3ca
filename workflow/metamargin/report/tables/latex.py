"""LaTeX that needs booktabs alone, in which any text stays text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from metamargin.report.declaration import bare
from metamargin.storage.files import readable, write_text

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


def tabular(
    stubs: Sequence[str],
    groups: Sequence[tuple[str, Sequence[str]]],
    sections: Iterable[Iterable[Sequence[str]]],
) -> str:
    """Return a tabular with columns of `stubs`, then `groups` of (heading, subheadings).

    Rows come in `sections`. Every entry is LaTeX already.
    """
    top, rules, bottom = [""] * len(stubs), [], list(stubs)
    for heading, subheadings in groups:
        top.append(rf"\multicolumn{{{len(subheadings)}}}{{c}}{{{heading}}}")
        if heading:
            rules.append(rf"\cmidrule(lr){{{len(bottom) + 1}-{len(bottom) + len(subheadings)}}}")
        bottom += subheadings
    body = "\n\\addlinespace\n".join("\n".join(map(_row, rows)) for rows in sections)
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{'l' * len(stubs)}{'c' * (len(bottom) - len(stubs))}}}",
            *(r"\toprule", *([_row(top), " ".join(rules)] if groups else []), _row(bottom)),
            *(r"\midrule", body, r"\bottomrule", r"\end{tabular}"),
        ]
    )


def paragraph(entry: str, share: float) -> str:
    """Return an entry that wraps, in a `share` of the line's width."""
    return rf"\parbox[t]{{{share}\linewidth}}{{\raggedright {entry}\strut}}"


def table(caption: str, label: str, tabulars: Sequence[str], notes: Iterable[str]) -> str:
    """Return a floating table. `caption` and `notes` are plain text."""
    footer = escape(" ".join(note for note in notes if note))
    return "\n".join(
        [
            r"\begin{table*}[tbp]",
            r"\centering",
            rf"\caption{{{escape(caption)}}}",
            rf"\label{{{label}}}",
            r"\smallskip\small\setlength{\tabcolsep}{4.5pt}",
            "\n\\par\\medskip\n".join(tabulars),
            rf"\par\smallskip\parbox{{0.92\linewidth}}{{\footnotesize {footer}}}",
            "\\end{table*}\n",
        ]
    )


def save(path: Path, text: str) -> None:
    """Write tables/NAME.tex, and its tabulars alone to bare/NAME.tex."""
    tabulars = re.findall(r"^\\begin\{tabular\}.*?^\\end\{tabular\}$", text, re.M | re.S)
    write_text(bare(path), "\n\n".join(tabulars or ["% There is no table."]) + "\n")
    write_text(path, text)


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


def _row(entries: Iterable[str]) -> str:
    return " & ".join(entries) + r" \\"
