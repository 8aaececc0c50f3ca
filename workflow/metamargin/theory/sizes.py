"""How many examples or tasks a gap of at most ε takes. None means that no number suffices."""

import math
from math import sqrt

from metamargin.theory.arguments import check
from metamargin.theory.bounds import confidence, vc_factor


def examples_needed(
    epsilon: float, *, way: int, n: int, rho: float, v: float, b: float, c0: float, delta: float
) -> int | None:
    """Theorem 1 solved for m, the examples per task."""
    check(epsilon=epsilon, n=n)
    factor = vc_factor(way=way, rho=rho, v=v, b=b, c0=c0)
    return _least(factor, epsilon - (factor + confidence(delta)) / sqrt(n))


def tasks_needed(
    epsilon: float, *, way: int, m: int, rho: float, v: float, b: float, c0: float, delta: float
) -> int | None:
    """Theorem 1 solved for n, the training tasks."""
    check(epsilon=epsilon, m=m)
    factor = vc_factor(way=way, rho=rho, v=v, b=b, c0=c0)
    return _least(factor + confidence(delta), epsilon - factor / sqrt(m))


def size_needed(epsilon: float, *, way: int, size: int, v: float, a: float) -> int | None:
    """The paper's sample-efficiency inequality, which gives m from n and n from m alike."""
    check(epsilon=epsilon, way=way, size=size, v=v, a=a)
    factor = a * way * sqrt(v)
    return _least(factor, epsilon - factor / sqrt(size))


def _least(factor: float, room: float) -> int | None:
    """The least size at which factor/√size fits in `room`."""
    return max(1, math.ceil((factor / room) ** 2)) if room > 0 else None
