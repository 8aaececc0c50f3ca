"""The transfer bounds of Guan et al., each as the named terms whose sum it is.

Nothing is clipped: a bound of 1 or more is vacuous, and is returned as it is.
"""

import math
from math import log, pi, sqrt

from metamargin.theory.arguments import check

Terms = dict[str, float]

LOG_16E = log(16) + 1


def vc_bound(
    loss: float,
    *,
    way: int,
    m: int,
    n: int,
    rho: float,
    v: float,
    b: float,
    c0: float,
    delta: float,
) -> float:
    """Theorem 1's bound on the transfer risk, which holds with probability 1 − `delta`.

    `loss` is the mean ramp loss at margin `rho` over `n` tasks of `way` classes and `m` examples.
    Scores lie in [−b, b], their class has VC dimension `v`, and `c0` is the theorem's universal
    constant. A value of 1 or more is vacuous. An impossible argument raises `ValueError`.
    """
    return total(vc_terms(loss, way=way, m=m, n=n, rho=rho, v=v, b=b, c0=c0, delta=delta))


def total(terms: Terms) -> float:
    """Return the bound that some terms add up to."""
    return math.fsum(terms.values())


def vc_terms(
    loss: float,
    *,
    way: int,
    m: int,
    n: int,
    rho: float,
    v: float,
    b: float,
    c0: float,
    delta: float,
) -> Terms:
    """Theorem 1: the ramp loss, plus terms in the VC dimension."""
    check(loss=loss, m=m, n=n)
    factor = vc_factor(way=way, rho=rho, v=v, b=b, c0=c0)
    return _terms(loss, n, delta, tasks=factor / sqrt(n), examples=factor / sqrt(m))


def surrogate_terms(
    multi_margin: float,
    *,
    way: int,
    m: int,
    n: int,
    rho: float,
    v: float,
    b: float,
    c0: float,
    delta: float,
) -> Terms:
    """Theorem 1 with k − 1 times the multi-margin loss, which is never below the ramp loss."""
    check(multi_margin=multi_margin)
    terms = vc_terms(0, way=way, m=m, n=n, rho=rho, v=v, b=b, c0=c0, delta=delta)
    return terms | {"empirical": (way - 1) * multi_margin}


def gaussian_terms(
    loss: float,
    *,
    way: int,
    m: int,
    n: int,
    rho: float,
    gamma_all: float,
    gamma_task: float,
    delta: float,
) -> Terms:
    """Theorem 2: the ramp loss, plus terms in the Gaussian complexities."""
    check(loss=loss, way=way, m=m, n=n, rho=rho, gamma_all=gamma_all, gamma_task=gamma_task)
    factor = way / rho * sqrt(2 * pi)
    return _terms(loss, n, delta, tasks=factor * sqrt(m) * gamma_all, examples=factor * gamma_task)


def covering_terms(
    loss: float,
    *,
    way: int,
    m: int,
    n: int,
    rho: float,
    v: float,
    b: float,
    c0: float,
    delta: float,
    radius: float | None = None,
) -> Terms:
    """Theorems 5 to 7, with the covering numbers' integral that Theorem 1 loosens."""
    check(loss=loss, way=way, m=m, n=n, rho=rho)
    integral = entropy_integral(v=v, b=b, c0=c0, radius=b if radius is None else radius)
    factor = 24 * way / rho * sqrt(2 * pi) * integral
    return _terms(loss, n, delta, tasks=factor / sqrt(n), examples=factor / sqrt(m))


def vc_constants(*, b: float, c0: float) -> tuple[float, float]:
    """Theorem 1's C1 and C2."""
    check(b=b, c0=c0)
    scale = 24 * sqrt(2 * pi) * b
    return scale * (1 + sqrt(LOG_16E) + 2 * sqrt(2)), scale * (sqrt(log(c0)) + sqrt(LOG_16E))


def vc_factor(*, way: int, rho: float, v: float, b: float, c0: float) -> float:
    """A = (k/ρ)·(C1·√v + C2)."""
    check(way=way, rho=rho, v=v)
    first, second = vc_constants(b=b, c0=c0)
    return way / rho * (first * sqrt(v) + second)


def entropy_integral(*, v: float, b: float, c0: float, radius: float) -> float:
    """∫ √ln Cover(τ) dτ from 0 to D, where Cover(τ) = C0·(v + 1)·(16e)^(v+1)·(b/τ)^(2v).

    With K = ln Cover(D) and x = K/2v, putting τ = D·exp(−u) gives
    D·∫ √(K + 2vu)·exp(−u) du = D·(√K + √(πv/2)·exp(x)·erfc(√x)).
    """
    check(v=v, b=b, c0=c0, radius=radius)
    if radius > b:
        raise ValueError(f"radius cannot exceed b, which bounds every score: {radius} > {b}.")
    entropy = log(c0) + log(v + 1) + (v + 1) * LOG_16E + 2 * v * (log(b) - log(radius))
    x = min(entropy / (2 * v), 700)  # exp overflows beyond, and a smaller x only loosens
    return radius * (sqrt(entropy) + sqrt(pi * v / 2) * math.exp(x) * math.erfc(sqrt(x)))


def confidence(delta: float) -> float:
    """c = √(ln(1/δ)/2)."""
    check(delta=delta)
    return sqrt(-log(delta) / 2)


def _terms(loss: float, n: int, delta: float, *, tasks: float, examples: float) -> Terms:
    sampling = confidence(delta) / sqrt(n)
    return {
        "empirical": loss,
        "confidence_term": sampling,
        "tasks_term": tasks,
        "examples_term": examples,
    }
