"""The papers' claims, each with its check. The thresholds are ours."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import Any

from metamargin.report.comparisons import BASELINE, CHALLENGER, TOLERANCE, require_same_episodes
from metamargin.report.evidence import (
    Evidence,
    Key,
    Point,
    as_published,
    our_evidence,
    provenance,
    published_evidence,
)
from metamargin.report.findings import Condition, Finding, above, below, close
from metamargin.report.results import grouped
from metamargin.report.saml.claims import attention_helps, wide_network_leads
from metamargin.study.catalogue import METHODS, SAML, SWEPT_LOSS
from metamargin.study.exhibits import SAML_TABLES
from metamargin.study.plan import Study
from metamargin.wording import count

MOSTLY = 80
PLATEAU = (30_000, 40_000)
COLUMNS = (
    *("paper", "number", "claim", "test", "verdict", "met", "of", "figures", "data"),
    *("published_verdict", "published_met", "published_of", "published_figures"),
)


@dataclass(frozen=True)
class Claim:
    paper: str
    number: int
    text: str
    test: str
    check: Callable[[Evidence], Finding]
    #: Whether it sets ours against printed figures, which only the paper's recipe can test.
    absolute: bool = False


def judge(study: Study) -> list[dict[str, Any]]:
    """A row per claim, with the same check run on the study and on the published figures.

    Of a paper that the study is not about, only the claims that it happens to test are listed.
    """
    ours, theirs = our_evidence(study), published_evidence()
    only_saml = all(cell.method in ours.variants for cell in study.cells)
    about = {"guan": not only_saml, SAML: only_saml or bool(SAML_TABLES.keys() & study.tables)}
    rows = []
    for claim in CLAIMS:
        found, printed = claim.check(ours), claim.check(theirs)
        if not (about[claim.paper] or found.conditions):
            continue
        points = [point for each in found.conditions for point in each.points]
        if ours.partial and found.conditions:  # the rest could turn it either way
            verdict, figures = "inconclusive", f"So far: {found.figures}"
        elif claim.absolute and not as_published(study, points):
            verdict, figures = "inconclusive", f"{found.figures} Other data or recipe: no test."
        else:
            verdict, figures = found.verdict, found.figures
        values = (
            *(claim.paper, claim.number, claim.text, claim.test),
            *(verdict, found.met, len(found.conditions), figures, provenance(study, points)),
            *(printed.verdict, printed.met, len(printed.conditions)),
            printed.figures if printed.conditions else "The values were not published.",
        )
        rows.append(dict(zip(COLUMNS, values, strict=True)))
    return rows


def _comparable(evidence: Evidence) -> Finding:
    return _closeness(_pairs(evidence, lambda key: True), MOSTLY, "both losses")


def _baseline_suffers(evidence: Evidence) -> Finding:
    pairs = _pairs(evidence, lambda key: (key.dataset, key.method) == ("cub", "baseline_pp"))
    conditions = [below(-TOLERANCE, (1, first), (-1, second)) for first, second in pairs]
    if not conditions:
        return Finding("Needs Baseline++ on CUB, with both losses.")
    shots = ", ".join(str(first.key.shot) for first, _ in pairs)
    return Finding(f"Δ = {_listed(conditions)} at {shots} shots.", conditions)


def _meta_learners(evidence: Evidence) -> Finding:
    pairs = _pairs(evidence, lambda key: not METHODS[key.method].pretrains)
    return _closeness(pairs, MOSTLY, "a meta-learner, with both losses")


def _across_domains(evidence: Evidence) -> Finding:
    pairs = _pairs(evidence, lambda key: key.dataset in evidence.cross_domain)
    return _closeness(pairs, 100, "a cross-domain dataset, with both losses")


def _more_episodes(evidence: Evidence) -> Finding:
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


def _more_shots(evidence: Evidence) -> Finding:
    points = [
        evidence.tabled[key]
        for key in sorted(evidence.tabled)
        if (key.dataset, key.method, key.loss) == (*evidence.swept, SWEPT_LOSS)
    ]
    steps = [(1 / (more.key.shot - few.key.shot), few, more) for few, more in pairwise(points)]
    if not steps:
        return Finding(f"Needs multi-margin {METHODS[evidence.swept[1]].title} at several shots.")
    gains = [above(0, (rate, more), (-rate, few)) for rate, few, more in steps]
    falls = [
        below(0, (later, last), (-later - earlier, middle), (earlier, first))
        for (earlier, first, middle), (later, _, last) in pairwise(steps)
    ]
    shots = ", ".join(str(point.key.shot) for point in points)
    figures = f"Gain per shot across {shots} shots: {_listed(gains)}."
    figures += "" if falls else " A fall takes three shots to see."
    return Finding(figures, gains + falls, whole=bool(falls))


def _any_margin(evidence: Evidence) -> Finding:
    curves = _curves(evidence.sweeps.get("rhos", {}))
    if not curves:
        return Finding("Needs a sweep of rhos.")
    pairs = [pair for curve in curves for pair in combinations(curve.values(), 2)]
    accuracies = [[point.estimate.accuracy for point in curve.values()] for curve in curves]
    ranges = ", ".join(f"{max(each) - min(each):.2f}" for each in accuracies)
    figures = f"Ranges by shot, from ρ = {min(curves[0]):g} to {max(curves[0]):g}: {ranges}."
    return Finding(figures, [close(TOLERANCE, *pair) for pair in pairs])


def _pairs(evidence: Evidence, wanted: Callable[[Key], bool]) -> list[tuple[Point, Point]]:
    """Multi-margin and cross-entropy, in each cell that has both."""
    points = evidence.tabled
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
    return ", ".join(f"{each.difference.mean:+.2f}".replace("-", "−") for each in conditions)


_CLOSE = f"|Δ| ≤ {TOLERANCE} in"
CLAIMS = [
    Claim("guan", number, *claim)
    for number, claim in enumerate(
        [
            (
                "The two losses are mostly comparable.",
                f"{_CLOSE} at least {MOSTLY}% of cells.",
                _comparable,
            ),
            (
                "Baseline++ suffers from multi-margin on CUB.",
                f"Δ < −{TOLERANCE} at every shot.",
                _baseline_suffers,
            ),
            (
                "Multi-margin is competitive for meta-learners.",
                f"{_CLOSE} at least {MOSTLY}% of their cells.",
                _meta_learners,
            ),
            (
                "Across domains, the losses are always comparable.",
                f"{_CLOSE} every cell.",
                _across_domains,
            ),
            (
                "Accuracy grows with training episodes, little beyond 30,000.",
                "It rises, and by under 1 point from 30,000 to 40,000.",
                _more_episodes,
            ),
            (
                "Accuracy grows with shots, little from 20.",
                "The gain per added shot is positive, and falls.",
                _more_shots,
            ),
            (
                "Accuracy is insensitive to ρ.",
                f"Its range is at most {TOLERANCE} points at each shot.",
                _any_margin,
            ),
        ],
        1,
    )
]
CLAIMS += [
    Claim(
        SAML,
        1,
        "Attention improves SAML's HTK, NNRK and NNSK metrics.",
        "Each gains from it in every cell.",
        attention_helps,
    ),
    Claim(
        SAML,
        2,
        "SAML on WRN-28 beats the eight quoted methods.",
        "It leads each at every shot, allowing for both intervals.",
        wide_network_leads,
        absolute=True,
    ),
]
