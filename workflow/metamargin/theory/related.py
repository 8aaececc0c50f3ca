"""Bounds from other settings. None of them covers the classifiers that are trained here."""

import math
from collections.abc import Sequence
from math import log, pi, sqrt

from metamargin.theory.arguments import check
from metamargin.theory.bounds import Terms, confidence


def pac_bayes_terms(
    loss: float, *, m: int, n: int, hyper_kl: float, task_kl: Sequence[float], delta: float
) -> Terms:
    """Amit and Meir's (2018) PAC-Bayes bound, for randomised classifiers."""
    check(loss=loss, m=m, n=n, hyper_kl=hyper_kl, delta=delta)
    if min(m, n) < 2:
        raise ValueError(f"This bound needs m and n of at least 2, not {m} and {n}.")
    if len(task_kl) not in (1, n):
        raise ValueError(f"task_kl needs one value, or one for each of the {n} tasks.")
    for kl in task_kl:
        check(task_kl=kl)
    within = [sqrt((hyper_kl + kl + log(2 * n * m / delta)) / (2 * m - 2)) for kl in task_kl]
    return {
        "empirical": loss,
        "tasks_term": sqrt((hyper_kl + log(2 * n / delta)) / (2 * n - 2)),
        "examples_term": sum(within) / len(within),
    }


def maurer_terms(
    squared_loss: float, *, m: int, n: int, rank: int, ridge: float, eigenvalue: float, delta: float
) -> Terms:
    """Maurer's (2009) bound, for ridge regression on learned projections."""
    check(squared_loss=squared_loss, m=m, n=n, rank=rank, ridge=ridge, eigenvalue=eigenvalue)
    factor = sqrt(8 * pi * rank) / ridge
    return {
        "empirical": squared_loss,
        "confidence_term": confidence(delta) / sqrt(n),
        "tasks_term": factor / sqrt(n),
        "examples_term": 2 * factor * sqrt(eigenvalue / m),
    }


def spectral_terms(
    loss: float,
    *,
    spectral_norms: Sequence[float],
    unit_norms: Sequence[float],
    data_norm: float,
    width: int,
    examples: int,
    delta: float,
    lipschitz: float = 1,
) -> Terms:
    """The spectral-norm bound of Hao et al. (2019), for a chain of layers on one distribution."""
    check(loss=loss, examples=examples, delta=delta)
    share = (
        3 * spectral_capacity(spectral_norms, unit_norms, data_norm, width, lipschitz) / examples
    )
    return {
        "empirical": loss,
        "confidence_term": 3 * sqrt(log(2 / delta) / (2 * examples)),
        # From 3R = N on the formula does not hold: it falls, and then turns negative.
        "examples_term": 8 * share * (1 - log(share)) if share < 1 else math.inf,
    }


def spectral_capacity(
    spectral_norms: Sequence[float],
    unit_norms: Sequence[float],
    data_norm: float,
    width: int,
    lipschitz: float,
) -> float:
    """R, for which the logarithm of the covering number at radius τ is at most R²/τ²."""
    check(data_norm=data_norm, width=width, lipschitz=lipschitz)
    if not spectral_norms or len(spectral_norms) != len(unit_norms):
        raise ValueError("spectral_norms and unit_norms each need one value for every layer.")
    ratios = 0.0
    for spectral, units in zip(spectral_norms, unit_norms, strict=True):
        check(spectral_norms=spectral, unit_norms=units)
        ratios += (units / spectral) ** (2 / 3)
    scale = data_norm * sqrt(log(2 * width**2)) * lipschitz * math.prod(spectral_norms)
    return scale * ratios**1.5
