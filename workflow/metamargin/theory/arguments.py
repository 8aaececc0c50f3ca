"""What each symbol in the bounds means, and the values that it can take."""

import math
from collections.abc import Callable
from typing import NamedTuple


class Range(NamedTuple):
    """The values that a symbol can take, in words and as a test."""

    words: str
    holds: Callable[[float], bool]


def _whole(least: int) -> Range:
    return Range(f"a whole number of at least {least}", lambda x: x >= least and x % 1 == 0)


SHARE = Range("from 0 to 1", lambda x: 0 <= x <= 1)
POSITIVE = Range("a positive number", lambda x: 0 < x < math.inf)
NOT_NEGATIVE = Range("a number of at least 0", lambda x: 0 <= x < math.inf)
AT_LEAST_ONE = Range("a number of at least 1", lambda x: 1 <= x < math.inf)

SYMBOLS = {
    "loss": ("the mean loss on the sample", SHARE),
    "multi_margin": ("the mean multi-margin loss on the sample", NOT_NEGATIVE),
    "squared_loss": ("the mean squared loss on the sample", NOT_NEGATIVE),
    "way": ("the classes per task, k", _whole(2)),
    "m": ("the examples per task", _whole(1)),
    "n": ("the training tasks", _whole(1)),
    "rho": ("the margin", POSITIVE),
    "v": ("the VC dimension of the scoring functions", AT_LEAST_ONE),
    "b": ("the largest size of a score", POSITIVE),
    "c0": ("the covering number's universal constant", AT_LEAST_ONE),
    "delta": ("the chance of failure", Range("above 0 and below 1", lambda x: 0 < x < 1)),
    "gamma_all": ("the Gaussian complexity of all tasks' scores", NOT_NEGATIVE),
    "gamma_task": ("the Gaussian complexity of one task's scores", NOT_NEGATIVE),
    "radius": ("the largest root-mean-square score, D", POSITIVE),
    "epsilon": ("the gap to reach", POSITIVE),
    "a": ("the inequality's unspecified constant", POSITIVE),
    "size": ("whichever of m and n is known", _whole(1)),
    "hyper_kl": ("the KL divergence of the hyper-posterior from the hyper-prior", NOT_NEGATIVE),
    "task_kl": ("each task's expected KL divergence of posterior from prior", NOT_NEGATIVE),
    "rank": ("the rank of the projections, d", _whole(1)),
    "ridge": ("the regulariser, lambda", POSITIVE),
    "eigenvalue": ("the input covariance's largest eigenvalue", NOT_NEGATIVE),
    "spectral_norms": ("each layer's spectral norm", POSITIVE),
    "unit_norms": ("each layer's sum, over its units, of their weights' norms", POSITIVE),
    "data_norm": ("the data matrix's Frobenius norm", POSITIVE),
    "width": ("the widest layer's width", _whole(1)),
    "lipschitz": ("the product of the activations' and the loss's Lipschitz constants", POSITIVE),
    "examples": ("the independent examples", _whole(1)),
    "variance": ("the variance of the episodes' losses", NOT_NEGATIVE),
    "episodes": ("the held-out episodes", _whole(2)),
}


def check(**values: float) -> None:
    """Raise `ValueError` if a symbol has a value that it cannot take."""
    for name, value in values.items():
        meaning, allowed = SYMBOLS[name]
        try:
            valid = not isinstance(value, bool) and allowed.holds(value)
        except TypeError:
            valid = False
        if not valid:
            raise ValueError(f"{name} ({meaning}) must be {allowed.words}, not {value!r}.")
