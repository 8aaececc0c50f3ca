"""The checks of the claims in SAML's supplement."""

import math
from dataclasses import replace

from metamargin.papers.hao2019.paper import LOSS, QUOTED, WIDE, Printed, printed
from metamargin.report.results import Estimate
from metamargin.report.verdicts.evidence import Evidence, Point, contrast
from metamargin.report.verdicts.findings import Condition, Finding, above
from metamargin.report.verdicts.statistics import Difference
from metamargin.wording import count, signed

KERNELS = {"htk", "nnrk", "nnsk"}
#: A printed interval is 1.96 standard errors, which is Student's with about this many.
PRINTED_DEGREES = 600


def attention_helps(evidence: Evidence) -> Finding:
    pairs = [
        (point, evidence.tabled[other])
        for key, point in evidence.tabled.items()
        if key.loss == LOSS and key.method in evidence.without_attention
        if evidence.variants[key.method].metric in KERNELS
        if (other := replace(key, method=evidence.without_attention[key.method])) in evidence.tabled
    ]
    sound = [pair for pair in pairs if not any(map(_misprinted, pair))]
    if not sound:
        return Finding("Needs SAML with HTK, NNRK or NNSK, with and without attention.")
    gains = [above(0, (1, first), (-1, second)) for first, second in sound]
    means = [each.difference.mean for each in gains]
    extent = " to ".join(dict.fromkeys(signed([end(means)]) for end in (min, max)))
    figures = (
        f"Holds in {sum(each.met for each in gains)} of {count(len(gains), 'cell')}, with a gain "
        f"of {extent}."
    )
    figures += " A suspected misprint is left out." if len(sound) < len(pairs) else ""
    whole = {evidence.variants[first.key.method].metric for first, _ in sound} == KERNELS
    return Finding(figures + ("" if whole else " Not all three were run."), gains, whole=whole)


def wide_network_leads(evidence: Evidence) -> Finding:
    points = [
        point
        for key, point in sorted(evidence.tabled.items())
        if evidence.variants.get(key.method) == WIDE and key.loss == LOSS
        if all((key.dataset, name, key.shot) in printed() for name in QUOTED)
    ]
    if not points:
        return Finding("Needs SAML on WRN-28 and miniImageNet, at 1 or 5 shots.")
    leads = [
        [_lead(point, printed()[point.key.dataset, name, point.key.shot]) for name in QUOTED]
        for point in points
    ]
    least = [min(each.difference.mean for each in own) for own in leads]
    shots = ", ".join(str(point.key.shot) for point in points)
    conditions = [each for own in leads for each in own]
    figures = f"Lead over the best of them: {signed(least)} at {shots} shots."
    if all(each.met for each in conditions) and not all(each.certain for each in conditions):
        figures += " That is within the intervals."
    return Finding(figures, conditions)


def _lead(point: Point, rival: Estimate) -> Condition:
    """Other authors' episodes are not ours, so the two variances add."""
    own = contrast((1, point)).parts if point.results else _variance(point.estimate)
    difference = Difference(point.estimate.accuracy - rival.accuracy, own + _variance(rival))
    return Condition(difference, [point], 0, math.inf, strict=True)


def _variance(figures: Estimate) -> tuple[tuple[float, int], ...]:
    return (((figures.ci95 / 1.96) ** 2, PRINTED_DEGREES),)


def _misprinted(point: Point) -> bool:
    return isinstance(point.estimate, Printed) and point.estimate.doubtful_accuracy
