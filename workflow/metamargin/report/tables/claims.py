"""The tables of loss differences and of the paper's claims."""

from collections.abc import Mapping, Sequence
from typing import Any

from metamargin.catalogue import SAML, name_of
from metamargin.planning.study import Study
from metamargin.report.grid import Grid, grids
from metamargin.report.notes import data_notes
from metamargin.report.results import Estimate
from metamargin.report.sheets import rows_of
from metamargin.report.tables import latex
from metamargin.report.tables.entries import by_method_and_shot, typeset
from metamargin.report.verdicts.comparisons import BASELINE, CHALLENGER, TOLERANCE
from metamargin.storage.naming import slug
from metamargin.wording import count


def comparison_tables(study: Study) -> str:
    if not {BASELINE, CHALLENGER} <= set(study.settings["losses"]):
        return "% This study lacks cross-entropy or multi-margin, which are the losses compared.\n"
    rows = rows_of(study, "comparisons")
    found = {
        (row["dataset"], name_of(row["method"], row["variant"]), row["shot"]): row for row in rows
    }
    datasets = grids(study.cells)
    return "\n".join(_comparisons(study, name, grid, found) for name, grid in datasets.items())


def claims_table(study: Study) -> str:
    rows = rows_of(study, "claims")
    sources = {data: None for row in rows if (data := row["tested_on"])}
    marks = {data: chr(ord("a") + number) for number, data in enumerate(sources)}

    def finding(row: Mapping[str, Any], prefix: str, mark: str = "") -> str:
        verdict = row[f"{prefix}verdict"]
        style = "textbf" if verdict in ("supported", "contradicted") else "emph"
        figures = latex.escape(row[f"{prefix}figures"]) + (f"$^{mark}$" if mark else "")
        return latex.paragraph(rf"\{style}{{{verdict.capitalize()}.}} {figures}", 0.28)

    sections = [
        [
            [
                f"{'S' if row['paper'] == SAML else ''}{row['number']}",
                latex.paragraph(latex.escape(f"{row['claim']} Test: {row['test']}"), 0.32),
                finding(row, "", marks.get(row["tested_on"], "")),
                finding(row, "published_"),
            ]
        ]
        for row in rows
    ]
    notes = [
        *claim_notes(rows),
        "S marks a claim of Hao et al. (2019)." if rows[-1]["paper"] == SAML else "",
        *(f"({mark}) Tested on {data}" for data, mark in marks.items()),
    ]
    tabular = latex.tabular(["", "Claim", "This study", "Published figures"], [], sections)
    caption = "The published claims, checked on this study and on the published figures."
    return latex.table(caption, f"tab:{study.label}-claims", [tabular], notes)


def claim_notes(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    of_losses = any("Δ" in row["test"] for row in rows)
    return [
        "Δ is multi-margin less cross-entropy accuracy, in points." if of_losses else "",
        "The tests are ours.",
        "A claim is supported, or contradicted, only if the 95% intervals leave no doubt.",
        "Published figures cannot be paired: their intervals count only where a test says so.",
    ]


def _comparisons(
    study: Study, dataset: str, grid: Grid, found: Mapping[tuple[str, str, int], Mapping[str, Any]]
) -> str:
    def entries(method: str, shot: int) -> list[str]:
        both = (grid.entry(method, shot, loss) for loss in (BASELINE, CHALLENGER))
        sides = [f"${x.accuracy:.2f}$" if isinstance(x, Estimate) else typeset(x) for x in both]
        if not (row := found.get((dataset, method, shot))):
            return [*sides, *[""] * 6]
        return [
            *sides,
            f"${row['difference']:+.2f}$",
            f"$[{row['low']:+.2f}, {row['high']:+.2f}]$",
            "--" if row["seed_sd"] is None else f"${row['seed_sd']:.2f}$",
            *(_p(row[key]) for key in ("p_holm", "p_equivalence_holm")),
            row["verdict"],
        ]

    groups = [
        (r"Accuracy (\%)", ["CE", "MM"]),
        ("Paired difference", [r"$\Delta$", r"95\% interval", "Seed s.d."]),
        ("Holm's $p$", ["Differ", "Equiv."]),
        ("", ["Verdict"]),
    ]
    caption = (
        f"Multi-margin (MM) less cross-entropy (CE) on {study.datasets[dataset].title}, on the "
        f"same {study.settings['test_episodes']:,} episodes with {count(len(grid.seeds), 'seed')}."
    )
    notes = [
        *data_notes(grid.results),
        "Intervals of Δ cover the luck of both training and episodes."
        if len(grid.seeds) > 1
        else "With one seed, a verdict concerns those two models, and not the losses.",
        f"The verdict is on multi-margin. Equivalent means within {TOLERANCE} points, by two "
        "one-sided tests. The p-values are corrected over this table; the intervals are not.",
        grid.dagger_note,
    ]
    tabular = latex.tabular(["Method", "Shots"], groups, by_method_and_shot(study, grid, entries))
    return latex.table(caption, f"tab:{study.label}-comparisons-{slug(dataset)}", [tabular], notes)


def _p(value: float) -> str:
    return "$<0.001$" if value < 0.001 else f"${value:.3f}$"
