import numpy as np
import pytest

from metamargin.report.verdicts.statistics import Difference, holm, paired

TRIALS = 1000


def simulate(seeds, seed_sd, shared_sd, truth=0.0, trials=TRIALS, episodes=30):
    """Episodes vary as much, for their number, as 600 with differences of 5 points do."""
    random, scale = np.random.default_rng(0), (episodes / 600) ** 0.5
    tables = (
        truth
        + random.normal(0, seed_sd, (trials, seeds, 1))
        + random.normal(0, scale * shared_sd, (trials, 1, episodes))
        + random.normal(0, scale * (25 - shared_sd**2) ** 0.5, (trials, seeds, episodes))
    )
    return [paired(table) for table in tables.tolist()]


@pytest.mark.parametrize(
    ("tail", "df", "t"),
    [
        *[(0.025, 1, 12.7062), (0.025, 2, 4.3027), (0.025, 3, 3.1824), (0.025, 4, 2.7764)],
        *[(0.05, 9, 1.8331), (0.005, 30, 2.7500), (0.0005, 5, 6.8688), (0.025, 599, 1.9639)],
    ],
)
def test_students_quantiles(tail, df, t):
    assert Difference(0, ((1, df),)).half_width(2 * tail) == pytest.approx(t, abs=1e-4)


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def test_the_test_and_the_interval_agree():
    parts = ((0.2, 2), (0.05, 599))
    for alpha in (0.05, 0.001):
        edge = Difference(0, parts).half_width(alpha)
        assert Difference(-edge, parts).p_different() == pytest.approx(alpha)
        assert Difference(20 - edge, parts).p_within(20) == pytest.approx(alpha / 2, rel=0.01)


def test_identical_results_are_equivalent():
    same = paired([[0, 0], [0, 0]])
    assert (same.half_width(), same.p_different(), same.p_within(2)) == (0, 1, 0)


@pytest.mark.parametrize(
    ("seeds", "seed_sd", "shared_sd"),
    [(1, 0, 2), (3, 0.7, 0), (3, 0.7, 2), (5, 0.7, 2), (10, 0.7, 4)],
)
def test_equal_losses_are_called_different_about_one_time_in_twenty(seeds, seed_sd, shared_sd):
    found = simulate(seeds, seed_sd, shared_sd)
    assert 0.935 <= np.mean([abs(each.mean) <= each.half_width() for each in found]) <= 0.975
    assert 0.025 <= np.mean([each.p_different() < 0.05 for each in found]) <= 0.065


def test_a_planted_difference_is_found_and_not_called_equivalent():
    assert np.mean([each.p_different() < 0.05 for each in simulate(5, 0.7, 2, 2, 200)]) > 0.95
    assert np.mean([each.p_within(2) < 0.05 for each in simulate(5, 0.7, 2, 2, 400)]) < 0.07
    assert np.mean([each.p_within(2) < 0.05 for each in simulate(5, 0.7, 2, 0, 200)]) > 0.95


@pytest.mark.parametrize("seeds", [2, 3])
def test_seeds_that_tie_by_chance_do_not_make_a_difference_certain(seeds):
    each_gains_one_image = 100 * np.eye(seeds, 18)
    assert paired(each_gains_one_image.tolist()).p_different() > 0.05
