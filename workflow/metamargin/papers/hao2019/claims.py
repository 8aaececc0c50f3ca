"""The claims of SAML's supplement, and our tests of them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from metamargin.papers.hao2019 import paper
from metamargin.papers.hao2019.paper import LOSS, PAPER, PRINTED, QUOTED, WIDE, Variant, printed
from metamargin.papers.hao2019.tables import DATASETS
from metamargin.planning import Settings, rows
from metamargin.planning.study import Study
from metamargin.report.declaration import Row
from metamargin.report.results import Estimate
from metamargin.report.verdicts import findings
from metamargin.report.verdicts.claims import Claims, check_claims
from metamargin.report.verdicts.findings import Condition, Finding, Key, Point, above
from metamargin.report.verdicts.statistics import Difference
from metamargin.wording import count, signed

KERNELS = {"htk", "nnrk", "nnsk"}
#: A printed interval is 1.96 standard errors, which is Student's with about this many.
PRINTED_DEGREES = 600
CLAIMS = Claims()


@dataclass(frozen=True)
class Evidence:
    """What the claims are judged on: a study's results, or the published accuracies."""

    points: Mapping[Key, Point]
    #: Each row's variant, and its other settings.
    variants: Mapping[str, Variant]
    recipes: Mapping[str, Settings] = field(default_factory=dict)

    @property
    def without_attention(self) -> dict[str, str]:
        """Return, for each row with attention, the row that differs from it in nothing else."""
        return {
            name: other
            for name, variant in self.variants.items()
            for other in self.variants
            if variant.attention and self.variants[other] == replace(variant, attention=False)
            if self.recipes.get(name) == self.recipes.get(other)
        }


def claim_rows(study: Study) -> list[Row]:
    """Return the paper's rows of claims.csv."""
    variants = paper.variants_of(study)
    recipes = {name: _recipe(study.rows[name]) for name in variants}
    ours = Evidence(findings.points_of(PAPER.cells(study)), variants, recipes)
    names = {variant: name for name, variant in PRINTED.items()}
    points = [
        Point(Key(dataset, names[subject], shot, LOSS), accuracy)
        for (dataset, subject, shot), accuracy in printed().items()
        if isinstance(subject, Variant)
    ]
    theirs = Evidence({point.key: point for point in points}, PRINTED)
    own = [cell for cell in study.cells if cell.method in variants]
    about = len(own) == len(study.cells) or any(x.dataset in DATASETS.values() for x in own)
    return check_claims(study, PAPER, CLAIMS, ours, theirs, about=about)


@CLAIMS.add(
    "Attention improves SAML's HTK, NNRK and NNSK metrics.", "Each gains from it in every setting."
)
def _attention_helps(evidence: Evidence) -> Finding:
    pairs = [
        (point, evidence.points[other])
        for key, point in evidence.points.items()
        if key.loss == LOSS and key.method in evidence.without_attention
        if evidence.variants[key.method].metric in KERNELS
        if (other := replace(key, method=evidence.without_attention[key.method])) in evidence.points
    ]
    sound = [pair for pair in pairs if not any(map(_misprinted, pair))]
    if not sound:
        return Finding("Needs SAML with HTK, NNRK or NNSK, with and without attention.")
    gains = [above(0, (1, first), (-1, second)) for first, second in sound]
    means = [gain.difference.mean for gain in gains]
    extent = " to ".join(dict.fromkeys(signed([end(means)]) for end in (min, max)))
    met = sum(gain.met for gain in gains)
    text = f"Attention helps in {met} of {count(len(gains), 'setting')}, with a gain of {extent}."
    text += " A suspected misprint is left out." if len(sound) < len(pairs) else ""
    whole = {evidence.variants[first.key.method].metric for first, _ in sound} == KERNELS
    return Finding(text + ("" if whole else " Not all three were run."), gains, whole=whole)


@CLAIMS.add(
    "SAML on WRN-28 beats the eight quoted methods.",
    "It leads each at every shot, allowing for both intervals.",
    absolute=True,
)
def _wide_network_leads(evidence: Evidence) -> Finding:
    points = [
        point
        for key, point in sorted(evidence.points.items())
        if evidence.variants.get(key.method) == WIDE and key.loss == LOSS
        if all((key.dataset, name, key.shot) in printed() for name in QUOTED)
    ]
    if not points:
        return Finding("Needs SAML on WRN-28 and miniImageNet, at 1 or 5 shots.")
    leads = [
        [_lead(point, printed()[point.key.dataset, name, point.key.shot]) for name in QUOTED]
        for point in points
    ]
    least = [min(lead.difference.mean for lead in own) for own in leads]
    shots = ", ".join(str(point.key.shot) for point in points)
    conditions = [lead for own in leads for lead in own]
    text = f"Lead over the best of them: {signed(least)} at {shots} shots."
    if all(lead.met for lead in conditions) and not all(lead.certain for lead in conditions):
        text += " That is within the intervals."
    return Finding(text, conditions)


def _lead(point: Point, rival: Estimate) -> Condition:
    """Other authors' episodes are not ours, so the two variances add."""
    own = findings.contrast((1, point)).parts if point.results else _variance(point.estimate)
    difference = Difference(point.estimate.accuracy - rival.accuracy, own + _variance(rival))
    return Condition(difference, [point], 0, math.inf, strict=True)


def _variance(printed: Estimate) -> tuple[tuple[float, int], ...]:
    return (((printed.ci95 / 1.96) ** 2, PRINTED_DEGREES),)


def _misprinted(point: Point) -> bool:
    return isinstance(point.estimate, paper.Printed) and point.estimate.doubtful_accuracy


def _recipe(row: rows.Row) -> Settings:
    """Return a row's settings but for its attention."""
    return {key: value for key, value in row.settings().items() if key != "attention"}
