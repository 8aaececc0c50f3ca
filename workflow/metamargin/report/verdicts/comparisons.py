"""Multi-margin minus cross-entropy, paired by seed and by episode, with a verdict on each."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from metamargin.catalogue import parts_of
from metamargin.errors import UserError
from metamargin.planning.cells import Cell
from metamargin.report.results import Result, grouped, results_of
from metamargin.report.verdicts.statistics import ALPHA, Difference, holm, paired

BASELINE, CHALLENGER = "cross_entropy", "multi_margin"
#: Losses within this many points of each other count as equivalent.
TOLERANCE = 2
COLUMNS = (
    *("dataset", "method", "variant", "shot", "seeds", "episodes", "difference", "low", "high"),
    *("seed_sd", "p", "p_holm", "p_equivalence_holm", "verdict", "concerns"),
)


@dataclass(frozen=True)
class Comparison:
    dataset: str
    method: str
    shot: int
    episodes: int
    #: Each seed's mean difference.
    by_seed: tuple[float, ...]
    difference: Difference
    p_holm: float
    p_equivalence_holm: float

    @property
    def verdict(self) -> str:
        """On the multi-margin loss. A difference known to be within the tolerance is none."""
        if self.p_equivalence_holm < ALPHA:
            return "equivalent"
        if self.p_holm < ALPHA:
            return "better" if self.difference.mean > 0 else "worse"
        return "inconclusive"

    @property
    def winner(self) -> str | None:
        return {"better": CHALLENGER, "worse": BASELINE}.get(self.verdict)

    def row(self) -> dict[str, Any]:
        seeds, (low, high) = len(self.by_seed), self.difference.interval()
        return {
            "dataset": self.dataset,
            **dict(zip(("method", "variant"), parts_of(self.method), strict=True)),
            "shot": self.shot,
            "seeds": seeds,
            "episodes": self.episodes,
            "difference": self.difference.mean,
            "low": low,
            "high": high,
            "seed_sd": stdev(self.by_seed) if seeds > 1 else None,
            "p": self.difference.p_different(),
            "p_holm": self.p_holm,
            "p_equivalence_holm": self.p_equivalence_holm,
            "verdict": self.verdict,
            "concerns": "the losses" if seeds > 1 else "these two models",
        }


def compare(cells: Sequence[Cell]) -> list[Comparison]:
    """Those that are finished. Each dataset's are corrected together, unfinished ones included."""
    datasets = grouped(cells, lambda cell: cell.dataset)
    return [each for name, own in datasets.items() for each in _family(name, own)]


def require_same_episodes(results: Sequence[Result]) -> None:
    for each in results:
        if each.record["episodes"] != results[0].record["episodes"]:
            raise UserError(
                f"{results[0].evaluation.path} and {each.evaluation.path} were scored on different "
                "episodes, so they cannot be paired. Delete both, and run the workflow again."
            )


def subtract(first: Sequence[Result], second: Sequence[Result]) -> list[list[float]]:
    """Accuracies of the first less those of the second, by seed and episode."""
    require_same_episodes([*first, *second])
    return [
        [ours - theirs for ours, theirs in zip(one.accuracies, other.accuracies, strict=True)]
        for one, other in zip(first, second, strict=True)
    ]


def _family(dataset: str, cells: Sequence[Cell]) -> list[Comparison]:
    if not {BASELINE, CHALLENGER} <= {cell.loss for cell in cells}:
        return []
    pairs = grouped(cells, lambda cell: (cell.method, cell.shot))
    tables = {}
    for key, own in pairs.items():
        if len(results := results_of(own)) == len(own):
            by_loss = grouped(results, lambda each: each.cell.loss)
            tables[key] = subtract(by_loss[CHALLENGER], by_loss[BASELINE])
    differences = [*map(paired, tables.values())]
    unfinished = [1.0] * (len(pairs) - len(tables))
    different = holm([each.p_different() for each in differences] + unfinished)
    within = holm([each.p_within(TOLERANCE) for each in differences] + unfinished)
    tests = zip(differences, different, within, strict=False)  # the unfinished come last
    return [
        Comparison(dataset, method, shot, len(table[0]), tuple(map(fmean, table)), *test)
        for ((method, shot), table), test in zip(tables.items(), tests, strict=True)
    ]
