import numpy as np
import pytest

from metamargin.theory.certificates import certify

TRIALS = 1000


@pytest.mark.parametrize("delta", [0.05, 0.3])
@pytest.mark.parametrize("queries", [1, 75])
@pytest.mark.parametrize("episodes", [30, 600])
def test_the_smaller_bound_fails_no_more_often_than_stated(delta, queries, episodes):
    """Each trial is a model with a risk of its own. One query an episode is the worst case."""
    random = np.random.default_rng(0)
    risks = random.uniform(0.02, 0.6, (TRIALS, 1))
    hardness = random.beta(20 * risks, 20 * (1 - risks), (TRIALS, episodes))
    errors = random.binomial(queries, hardness) / queries
    certified = [
        min(
            certify(each.mean(), variance=each.var(ddof=1), episodes=episodes, delta=delta).values()
        )
        for each in errors
    ]
    assert np.mean(certified < risks[:, 0]) <= delta
    assert episodes < 600 or np.max(certified - errors.mean(1)) < 0.06
