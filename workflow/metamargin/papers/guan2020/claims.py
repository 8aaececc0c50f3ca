"""The paper's claims, and our tests of them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, pairwise

from metamargin.catalogue import parts_of
from metamargin.papers.guan2020.paper import PAPER, published
from metamargin.planning.study import Study
from metamargin.report.contests import BASELINE, CHALLENGER, TOLERANCE
from metamargin.report.declaration import Row
from metamargin.report.results import grouped, require_same_episodes
from metamargin.report.verdicts import findings
from metamargin.report.verdicts.claims import Claims, check_claims
from metamargin.report.verdicts.findings import Condition, Finding, Key, Point, above, below, close
from metamargin.wording import count, signed

#: The percentage of settings that counts as most.
MOSTLY = 80
PLATEAU = (30_000, 40_000)
CLOSE = f"|Δ| ≤ {TOLERANCE} in"
SWEPT = Key("mini_imagenet", "proto_net", 0, CHALLENGER)
CLAIMS = Claims()


@dataclass(frozen=True)
class Evidence:
    """What the claims are judged on: a study's results, or the published accuracies."""

    #: Those of the paper's own methods.
    points: Mapping[Key, Point]
    cross_domain: set[str]
    #: The swept method's title, and its points by the study key that varies, "shots" included.
    swept_title: str
    sweeps: Mapping[str, Mapping[Key, Point]]


def claim_rows(study: Study) -> list[Row]:
    """Return the paper's rows of claims.csv."""
    swept = (study.sweeps.dataset, study.sweeps.method, study.sweeps.loss)
    shots = tuple(cell for cell in study.cells if (cell.dataset, cell.method, cell.loss) == swept)
    ours = Evidence(
        findings.points_of(PAPER.cells(study)),
        {name for name, each in study.datasets.items() if each.cross_domain},
        study.info(study.sweeps.method).title,
        {
            key: findings.points_of(own, key)
            for key, own in (study.sweep_cells | {"shots": shots}).items()
        },
    )
    points = {Key(*entry): Point(Key(*entry), each) for entry, each in published().items()}
    curve = {key: x for key, x in points.items() if key == replace(SWEPT, shot=key.shot)}
    # The values behind Figure 1 were not published.
    theirs = Evidence(points, {"mini_to_cub"}, "ProtoNet", {"shots": curve})
    about = any(PAPER.concerns(study, cell.method) for cell in study.cells)
    return check_claims(study, PAPER, CLAIMS, ours, theirs, about=about)


@CLAIMS.add("The two losses are mostly comparable.", f"{CLOSE} at least {MOSTLY}% of settings.")
def _losses_are_comparable(evidence: Evidence) -> Finding:
    pairs = _pairs(evidence, lambda key: True)
    return _closeness(pairs, MOSTLY, "both losses on one of the paper's methods")


@CLAIMS.add("Baseline++ suffers from multi-margin on CUB.", f"Δ < −{TOLERANCE} at every shot.")
def _baseline_suffers(evidence: Evidence) -> Finding:
    pairs = _pairs(evidence, lambda key: (key.dataset, key.method) == ("cub", "baseline_pp"))
    conditions = [below(-TOLERANCE, (1, first), (-1, second)) for first, second in pairs]
    if not conditions:
        return Finding("Needs Baseline++ on CUB, with both losses.")
    shots = ", ".join(str(first.key.shot) for first, _ in pairs)
    return Finding(f"Δ = {_listed(conditions)} at {shots} shots.", conditions)


@CLAIMS.add(
    "Multi-margin is competitive for meta-learners.",
    f"{CLOSE} at least {MOSTLY}% of their settings.",
)
def _meta_learners_agree(evidence: Evidence) -> Finding:
    pairs = _pairs(evidence, lambda key: parts_of(key.method)[0] != "baseline_pp")
    return _closeness(pairs, MOSTLY, "a meta-learner, with both losses")


@CLAIMS.add("Across domains, the losses are always comparable.", f"{CLOSE} every setting.")
def _domains_agree(evidence: Evidence) -> Finding:
    pairs = _pairs(evidence, lambda key: key.dataset in evidence.cross_domain)
    return _closeness(pairs, 100, "a cross-domain dataset, with both losses")


@CLAIMS.add(
    "Accuracy grows with training episodes, little beyond 30,000.",
    "It rises, and by under 1 point from 30,000 to 40,000.",
)
def _episodes_help(evidence: Evidence) -> Finding:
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
    text = f"Gains by shot, from n = {min(curves[0]):,} to {max(curves[0]):,}: {_listed(growth)}"
    span = f"{start:,} to {end:,}"
    text += f"; from {span}: {_listed(late)}." if late else f". Not swept from {span}."
    return Finding(text, growth + late, whole=bool(late))


@CLAIMS.add(
    "Accuracy grows with shots, little from 20.", "The gain per added shot is positive, and falls."
)
def _shots_help(evidence: Evidence) -> Finding:
    points = [point for _, point in sorted(evidence.sweeps["shots"].items())]
    steps = [(1 / (more.key.shot - few.key.shot), few, more) for few, more in pairwise(points)]
    if not steps:
        return Finding(f"Needs multi-margin {evidence.swept_title} at several shots.")
    gains = [above(0, (rate, more), (-rate, few)) for rate, few, more in steps]
    falls = [
        below(0, (later, last), (-later - earlier, middle), (earlier, first))
        for (earlier, first, middle), (later, _, last) in pairwise(steps)
    ]
    shots = ", ".join(str(point.key.shot) for point in points)
    text = f"Gain per shot across {shots} shots: {_listed(gains)}."
    text += "" if falls else " A fall takes three shots to see."
    return Finding(text, gains + falls, whole=bool(falls))


@CLAIMS.add(
    "Accuracy is insensitive to ρ.", f"Its range is at most {TOLERANCE} points at each shot."
)
def _any_margin_does(evidence: Evidence) -> Finding:
    curves = _curves(evidence.sweeps.get("rhos", {}))
    if not curves:
        return Finding("Needs a sweep of rhos.")
    pairs = [pair for curve in curves for pair in combinations(curve.values(), 2)]
    accuracies = [[point.estimate.accuracy for point in curve.values()] for curve in curves]
    ranges = ", ".join(f"{max(accuracy) - min(accuracy):.2f}" for accuracy in accuracies)
    text = f"Ranges by shot, from ρ = {min(curves[0]):g} to {max(curves[0]):g}: {ranges}."
    return Finding(text, [close(TOLERANCE, *pair) for pair in pairs])


def _pairs(evidence: Evidence, wanted: Callable[[Key], bool]) -> list[tuple[Point, Point]]:
    """Multi-margin and cross-entropy, in each cell of the paper's methods that has both."""
    points = evidence.points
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
    met = sum(condition.met for condition in conditions)
    text = f"The losses are that close in {met} of {count(len(pairs), 'setting')}"
    if pairs[0][0].results:
        text += f", and beyond doubt in {sum(condition.certain for condition in conditions)}"
    overlaps = sum(
        close(one.estimate.ci95 + other.estimate.ci95, one, other).met for one, other in pairs
    )
    return Finding(f"{text}. Their intervals overlap in {overlaps}.", conditions, share)


def _curves(sweep: Mapping[Key, Point]) -> list[dict[float, Point]]:
    """For each shot that has two points or more, its points by budget or ρ."""
    shots = grouped(sorted(sweep), lambda key: key.shot).values()
    return [{key.at: sweep[key] for key in keys} for keys in shots if len(keys) > 1]


def _listed(conditions: Iterable[Condition]) -> str:
    return signed(condition.difference.mean for condition in conditions)
