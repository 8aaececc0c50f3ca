"""Running a paper's claims on a study and on the published accuracies. The tests are ours."""

from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

from metamargin.planning.study import Study
from metamargin.report.declaration import Row
from metamargin.report.notes import data_notes
from metamargin.report.paper import Paper
from metamargin.report.results import results_of
from metamargin.report.verdicts.findings import Finding

COLUMNS = (
    *("paper", "number", "claim", "test", "verdict", "met", "conditions", "figures", "tested_on"),
    *("published_verdict", "published_met", "published_conditions", "published_figures"),
)
Check = Callable[[Any], Finding]


class Claim(NamedTuple):
    """What a paper says, our test of it in words, and the function that runs the test."""

    text: str
    test: str
    check: Check
    #: Whether it sets ours against printed accuracies, which only the paper's recipe can test.
    absolute: bool


class Claims(list[Claim]):
    """A paper's claims, numbered from 1 in the order in which they are added."""

    def add(self, text: str, test: str, *, absolute: bool = False) -> Callable[[Check], None]:
        """Return a decorator that adds a function as the check of a claim."""
        return lambda check: self.append(Claim(text, test, check, absolute))


def check_claims(
    study: Study, paper: Paper, claims: Claims, ours: Any, theirs: Any, *, about: bool
) -> list[Row]:
    """Return a row per claim, with its check run on `ours` and on `theirs`.

    If the study is not `about` the paper, only the claims that it happens to test are listed.
    """
    cells = [*chain(study.cells, *study.sweep_cells.values())]
    partial, seeds, rows = len(results_of(cells)) < len(cells), len(study.seeds), []
    for number, claim in enumerate(claims, 1):
        found, published = claim.check(ours), claim.check(theirs)
        results = [x for each in found.conditions for point in each.points for x in point.results]
        other = data_notes(results)
        judged = [study.unswept(result.cell) for result in results]
        if differences := paper.differences(judged):
            other.append(f"The recipe is not the paper's: {differences}.")
        row = {"paper": paper.key, "number": number, "claim": claim.text, "test": claim.test}
        row |= _columns(found, "") | _columns(published, "published_")
        if not published.conditions:
            row["published_figures"] = "The values were not published."
        if short := next((x.row for x in judged if not paper.has_budget(x.row)), None):
            key = short.info.budget_key
            reason = (
                f"It needs the paper's training budget: `{key}` is {short.budget:,}, "
                f"not {paper.recipe(short)[key]:,}."
            )
            row |= _columns(Finding(reason), "")
            results = []
        elif partial and found.conditions:  # the rest could turn it either way
            row |= {"verdict": "inconclusive", "figures": f"So far: {found.text}"}
        elif claim.absolute and other:
            row |= {
                "verdict": "inconclusive",
                "figures": f"{found.text} Other data or recipe: no test.",
            }
        names = dict.fromkeys(each.cell.dataset for each in results)
        titles = ", ".join(study.datasets[name].title for name in names)
        if foreign := [study.datasets[x].title for x in names if x not in paper.datasets]:
            row["figures"] = (
                f"On {', '.join(foreign)}, which the paper did not use. {row['figures']}"
            )
        scope = f"{seeds} seeds" if seeds > 1 else "one seed, so only these models"
        row["tested_on"] = " ".join([f"{titles}; {scope}.", *other]) if results else ""
        rows += [row] if about or found.conditions else []
    return rows


def _columns(found: Finding, prefix: str) -> Row:
    values = {"verdict": found.verdict, "met": found.met, "conditions": len(found.conditions)}
    return {prefix + key: value for key, value in (values | {"figures": found.text}).items()}
