"""The checks of the claims of Guan, Lu, Xiang and Hospedales."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import combinations, pairwise

from metamargin.catalogue import SWEPT_LOSS, parts_of
from metamargin.papers.guan2020.paper import published
from metamargin.report.results import grouped
from metamargin.report.verdicts.comparisons import (
    BASELINE,
    CHALLENGER,
    TOLERANCE,
    require_same_episodes,
)
from metamargin.report.verdicts.evidence import Evidence, Key, Point
from metamargin.report.verdicts.findings import Condition, Finding, above, below, close
from metamargin.wording import count, signed

#: The percentage of cells that counts as most.
MOSTLY = 80
PLATEAU = (30_000, 40_000)


def losses_are_comparable(evidence: Evidence) -> Finding:
    return _closeness(
        _pairs(evidence, lambda key: True), MOSTLY, "both losses on one of the paper's methods"
    )


def baseline_suffers(evidence: Evidence) -> Finding:
    pairs = _pairs(evidence, lambda key: (key.dataset, key.method) == ("cub", "baseline_pp"))
    conditions = [below(-TOLERANCE, (1, first), (-1, second)) for first, second in pairs]
    if not conditions:
        return Finding("Needs Baseline++ on CUB, with both losses.")
    shots = ", ".join(str(first.key.shot) for first, _ in pairs)
    return Finding(f"Δ = {_listed(conditions)} at {shots} shots.", conditions)


def meta_learners_agree(evidence: Evidence) -> Finding:
    pairs = _pairs(evidence, lambda key: parts_of(key.method)[0] != "baseline_pp")
    return _closeness(pairs, MOSTLY, "a meta-learner, with both losses")


def domains_agree(evidence: Evidence) -> Finding:
    pairs = _pairs(evidence, lambda key: key.dataset in evidence.cross_domain)
    return _closeness(pairs, 100, "a cross-domain dataset, with both losses")


def episodes_help(evidence: Evidence) -> Finding:
    curves = _curves(evidence.sweeps.get("train_episodes", {}))
    if not curves:
        return Finding("Needs a sweep of train_episodes.")
    growth = [above(0, (1, curve[max(curve)]), (-1, curve[min(curve)])) for curve in curves]
    start, end = PLATEAU
    late = [
        below(1, (1, curve[end]), (-1, curve[start]))
        for curve in curves
        if start in curve and end in curve
    ]
    figures = f"Gains by shot, from n = {min(curves[0]):,} to {max(curves[0]):,}: {_listed(growth)}"
    span = f"{start:,} to {end:,}"
    figures += f"; from {span}: {_listed(late)}." if late else f". Not swept from {span}."
    return Finding(figures, growth + late, whole=bool(late))


def shots_help(evidence: Evidence) -> Finding:
    points = [
        evidence.tabled[key]
        for key in sorted(evidence.tabled)
        if (key.dataset, key.method, key.loss) == (*evidence.swept, SWEPT_LOSS)
    ]
    steps = [(1 / (more.key.shot - few.key.shot), few, more) for few, more in pairwise(points)]
    if not steps:
        return Finding(f"Needs multi-margin {evidence.swept_title} at several shots.")
    gains = [above(0, (rate, more), (-rate, few)) for rate, few, more in steps]
    falls = [
        below(0, (later, last), (-later - earlier, middle), (earlier, first))
        for (earlier, first, middle), (later, _, last) in pairwise(steps)
    ]
    shots = ", ".join(str(point.key.shot) for point in points)
    figures = f"Gain per shot across {shots} shots: {_listed(gains)}."
    figures += "" if falls else " A fall takes three shots to see."
    return Finding(figures, gains + falls, whole=bool(falls))


def any_margin_does(evidence: Evidence) -> Finding:
    curves = _curves(evidence.sweeps.get("rhos", {}))
    if not curves:
        return Finding("Needs a sweep of rhos.")
    pairs = [pair for curve in curves for pair in combinations(curve.values(), 2)]
    accuracies = [[point.estimate.accuracy for point in curve.values()] for curve in curves]
    ranges = ", ".join(f"{max(each) - min(each):.2f}" for each in accuracies)
    figures = f"Ranges by shot, from ρ = {min(curves[0]):g} to {max(curves[0]):g}: {ranges}."
    return Finding(figures, [close(TOLERANCE, *pair) for pair in pairs])


def _pairs(evidence: Evidence, wanted: Callable[[Key], bool]) -> list[tuple[Point, Point]]:
    """Multi-margin and cross-entropy, in each cell of the paper's methods that has both."""
    methods = {method for _, method, _, _ in published()}
    points = {
        key: point for key, point in evidence.tabled.items() if parts_of(key.method)[0] in methods
    }
    pairs = [
        (points[key], points[replace(key, loss=BASELINE)])
        for key in sorted(points)
        if key.loss == CHALLENGER and wanted(key) and replace(key, loss=BASELINE) in points
    ]
    for first, second in pairs:
        require_same_episodes([*first.results, *second.results])
    return pairs


def _closeness(pairs: list[tuple[Point, Point]], share: int, needs: str) -> Finding:
    if not pairs:
        return Finding(f"Needs {needs}.")
    conditions = [close(TOLERANCE, *pair) for pair in pairs]
    figures = f"Holds in {sum(each.met for each in conditions)} of {count(len(pairs), 'cell')}"
    if pairs[0][0].results:
        figures += f", and in {sum(each.certain for each in conditions)} for the whole interval"
    overlaps = sum(
        close(one.estimate.ci95 + other.estimate.ci95, one, other).met for one, other in pairs
    )
    return Finding(f"{figures}; the losses' intervals overlap in {overlaps}.", conditions, share)


def _curves(sweep: Mapping[Key, Point]) -> list[dict[float, Point]]:
    """For each shot that has two points or more, its points by budget or ρ."""
    shots = grouped(sorted(sweep), lambda key: key.shot).values()
    return [{key.at: sweep[key] for key in keys} for keys in shots if len(keys) > 1]


def _listed(conditions: Iterable[Condition]) -> str:
    return signed(each.difference.mean for each in conditions)
