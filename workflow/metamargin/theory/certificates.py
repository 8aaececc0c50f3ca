"""Bounds on a frozen model's expected loss, from its losses in [0, 1] on held-out episodes."""

from math import log, sqrt

from metamargin.theory.arguments import check
from metamargin.theory.bounds import confidence


def certify(loss: float, *, variance: float, episodes: int, delta: float) -> dict[str, float]:
    """Two bounds that hold together, each at δ/2, so that the smaller one may be quoted."""
    check(delta=delta)
    return {
        "binomial_kl": binomial_kl(loss, episodes=episodes, delta=delta / 2),
        "bernstein": bernstein(loss, variance=variance, episodes=episodes, delta=delta / 2),
    }


def hoeffding(loss: float, *, episodes: int, delta: float) -> float:
    """Hoeffding's bound on a loss, from held-out episodes."""
    check(loss=loss, episodes=episodes)
    return loss + confidence(delta) / sqrt(episodes)


def bernstein(loss: float, *, variance: float, episodes: int, delta: float) -> float:
    """The empirical Bernstein bound on a loss, from held-out episodes."""
    check(loss=loss, variance=variance, episodes=episodes, delta=delta)
    largest = episodes / (episodes - 1) / 4
    if variance > largest * (1 + 1e-9):
        raise ValueError(f"Losses from 0 to 1 have a variance of at most {largest:.3g}.")
    level = log(2 / delta)
    return loss + sqrt(2 * variance * level / episodes) + 7 * level / (3 * (episodes - 1))


def binomial_kl(loss: float, *, episodes: int, delta: float) -> float:
    """The binomial KL bound on a loss, from held-out episodes."""
    check(loss=loss, episodes=episodes, delta=delta)
    from scipy.optimize import bisect  # here, since planning imports this module
    from scipy.special import rel_entr

    def excess(u: float) -> float:
        return rel_entr(loss, u) + rel_entr(1 - loss, 1 - u) + log(delta) / episodes

    # The largest u with KL(loss ‖ u) ≤ ln(1/δ)/T. Adding the tolerance errs safely.
    return 1.0 if loss == 1 else min(1.0, bisect(excess, loss, 1, xtol=1e-12) + 1e-12)
