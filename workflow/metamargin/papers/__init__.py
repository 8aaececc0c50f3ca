"""One package for each paper, and which of them a study tests."""

import pkgutil
from importlib import import_module
from types import ModuleType

from metamargin.planning.study import Study
from metamargin.report.paper import Paper


def paper_packages() -> list[ModuleType]:
    """Return the packages under papers/. Each has a `PAPER`, its `REPORTS` and `claim_rows`."""
    return [import_module(found.name) for found in pkgutil.iter_modules(__path__, f"{__name__}.")]


def papers() -> list[Paper]:
    """Return every paper."""
    return [package.PAPER for package in paper_packages()]


def shows_claims(study: Study) -> bool:
    """Return whether the page and tables.tex have the claims: if asked, or if a paper is tested."""
    return _tests_a_paper(study) if study.claims is None else study.claims


def shows_bounds(study: Study) -> bool:
    """Return the same for the transfer bounds, which a study asks for by its `bounds` block."""
    return bool(study.measurements) and (study.bounds.asked or _tests_a_paper(study))


def _tests_a_paper(study: Study) -> bool:
    return any(paper.is_tested_by(study) for paper in papers())
