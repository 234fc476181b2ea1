import numpy as np
import pytest
from scipy import stats

from rl.evidence.bounds import betting_bound, binomial_bound, student_bound

# Ways to draw costs of at most 10, with their true means.
COSTS = {
    "rare": (lambda rng, n: 10.0 * (rng.random(n) < 0.01), 0.1),
    "skewed": (lambda rng, n: 10 * rng.beta(0.3, 3, n), 10 / 11),
    "negative": (lambda rng, n: 10 - rng.exponential(20, n), -10),
    "near the top": (lambda rng, n: 10 * rng.beta(9, 1, n), 9),
}


@pytest.mark.parametrize("name", COSTS)
@pytest.mark.parametrize("n", [5, 200])
def test_the_betting_bound_is_wrong_no_more_often_than_its_risk(name, n):
    (draw, mean), rng = COSTS[name], np.random.default_rng(0)
    wrong = sum(betting_bound(draw(rng, n), 10, 0.1) < mean for _ in range(400))
    assert wrong <= stats.binom.ppf(0.99, 400, 0.1)


def test_the_betting_bound_follows_the_spread_rather_than_the_range():
    samples = np.random.default_rng(0).normal(5, 0.5, (25, 10_000))
    margin = np.median([betting_bound(costs, 10, 0.05) - costs.mean() for costs in samples])
    assert margin == pytest.approx(0.5 * np.sqrt(2 * np.log(20) / 10_000), rel=0.25)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_the_betting_bound_is_near_the_best_possible_without_incidents(unit):
    best = 1 - 0.05 ** (1 / 1000)
    assert best <= betting_bound(np.zeros(1000), unit, 0.05) / unit < 1.3 * best
    assert betting_bound(np.full(10, unit), unit, 0.05) == unit


@pytest.mark.parametrize("hits", [0, 3, 50])
def test_the_binomial_bound_is_clopper_pearsons(hits):
    expected = stats.binomtest(hits, 50, alternative="less").proportion_ci(0.99).high
    assert binomial_bound(2.0 * (np.arange(50) < hits), 2, 0.01) == pytest.approx(2 * expected)


@pytest.mark.parametrize("name", ["rare", "skewed"])
def test_the_approximate_bound_copes_with_rare_and_skewed_costs(name):
    (draw, mean), rng = COSTS[name], np.random.default_rng(0)
    wrong = sum(student_bound(draw(rng, 200), 10, 0.05) < mean for _ in range(2000))
    assert wrong <= 0.05 * 2000
