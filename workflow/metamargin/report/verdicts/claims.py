"""The papers' claims, each with its check. The thresholds are ours."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from metamargin.catalogue import SAML
from metamargin.papers.guan2020 import claims as guan_checks
from metamargin.papers.guan2020.paper import GUAN
from metamargin.papers.hao2019 import claims as saml_checks
from metamargin.planning.cells import SAML_TABLES
from metamargin.planning.study import Study
from metamargin.report.verdicts.comparisons import TOLERANCE
from metamargin.report.verdicts.evidence import (
    Evidence,
    as_published,
    our_evidence,
    provenance,
    published_evidence,
)
from metamargin.report.verdicts.findings import Finding

COLUMNS = (
    *("paper", "number", "claim", "test", "verdict", "met", "conditions", "figures", "tested_on"),
    *("published_verdict", "published_met", "published_conditions", "published_figures"),
)


@dataclass(frozen=True)
class Claim:
    text: str
    test: str
    check: Callable[[Evidence], Finding]
    #: Whether it sets ours against printed figures, which only the paper's recipe can test.
    absolute: bool = False


_CLOSE = f"|Δ| ≤ {TOLERANCE} in"
#: By paper. They are numbered from 1 in this order.
CLAIMS = {
    GUAN: [
        Claim(
            "The two losses are mostly comparable.",
            f"{_CLOSE} at least {guan_checks.MOSTLY}% of cells.",
            guan_checks.losses_are_comparable,
        ),
        Claim(
            "Baseline++ suffers from multi-margin on CUB.",
            f"Δ < −{TOLERANCE} at every shot.",
            guan_checks.baseline_suffers,
        ),
        Claim(
            "Multi-margin is competitive for meta-learners.",
            f"{_CLOSE} at least {guan_checks.MOSTLY}% of their cells.",
            guan_checks.meta_learners_agree,
        ),
        Claim(
            "Across domains, the losses are always comparable.",
            f"{_CLOSE} every cell.",
            guan_checks.domains_agree,
        ),
        Claim(
            "Accuracy grows with training episodes, little beyond 30,000.",
            "It rises, and by under 1 point from 30,000 to 40,000.",
            guan_checks.episodes_help,
        ),
        Claim(
            "Accuracy grows with shots, little from 20.",
            "The gain per added shot is positive, and falls.",
            guan_checks.shots_help,
        ),
        Claim(
            "Accuracy is insensitive to ρ.",
            f"Its range is at most {TOLERANCE} points at each shot.",
            guan_checks.any_margin_does,
        ),
    ],
    SAML: [
        Claim(
            "Attention improves SAML's HTK, NNRK and NNSK metrics.",
            "Each gains from it in every cell.",
            saml_checks.attention_helps,
        ),
        Claim(
            "SAML on WRN-28 beats the eight quoted methods.",
            "It leads each at every shot, allowing for both intervals.",
            saml_checks.wide_network_leads,
            absolute=True,
        ),
    ],
}


def claim_rows(study: Study) -> list[dict[str, Any]]:
    """A row per claim, with the same check run on the study and on the published figures.

    Of a paper that the study is not about, only the claims that it happens to test are listed.
    """
    ours, theirs = our_evidence(study), published_evidence()
    only_saml = all(cell.method in ours.variants for cell in study.cells)
    about = {GUAN: not only_saml, SAML: only_saml or bool(SAML_TABLES.keys() & study.tables)}
    rows = []
    for paper, claims in CLAIMS.items():
        for number, claim in enumerate(claims, 1):
            row = {"paper": paper, "number": number, "claim": claim.text, "test": claim.test}
            row |= _on_study(study, claim, ours) | _on_published(claim.check(theirs))
            if about[paper] or row["conditions"]:
                rows.append(row)
    return rows


def _on_study(study: Study, claim: Claim, evidence: Evidence) -> dict[str, Any]:
    found = claim.check(evidence)
    points = [point for each in found.conditions for point in each.points]
    verdict, figures = found.verdict, found.figures
    if evidence.partial and found.conditions:  # the rest could turn it either way
        verdict, figures = "inconclusive", f"So far: {figures}"
    elif claim.absolute and not as_published(study, points):
        verdict, figures = "inconclusive", f"{figures} Other data or recipe: no test."
    return {
        "verdict": verdict,
        "met": found.met,
        "conditions": len(found.conditions),
        "figures": figures,
        "tested_on": provenance(study, points),
    }


def _on_published(found: Finding) -> dict[str, Any]:
    figures = found.figures if found.conditions else "The values were not published."
    return {
        "published_verdict": found.verdict,
        "published_met": found.met,
        "published_conditions": len(found.conditions),
        "published_figures": figures,
    }
