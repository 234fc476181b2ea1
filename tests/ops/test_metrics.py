"""Cases worked by hand."""

import numpy as np
import pytest

from rl.ops import metrics

RISING, STEPS = np.array([1.0, 4, 2, 5]), np.array([10, 20, 40, 50])


def test_a_curve_s_metrics():
    assert metrics.efficiency(RISING, STEPS) == pytest.approx((0.1 + 0.2 + 0.05 + 0.1) / 12)
    assert metrics.efficiency(RISING, np.array([0, 0, 1, 5])) == pytest.approx((2 + 1) / 7)
    assert metrics.stability(RISING) == pytest.approx(1 - 2 / 7)
    # Means 2, 4, 2, 6 and standard deviations 1, 0, 0, 1.
    assert metrics.consistency(np.array([RISING, [3, 4, 2, 7]])) == pytest.approx(1 - 4 / 14)
    assert metrics.fitness(RISING[None], STEPS, 6) == pytest.approx(
        (3 / 6 + 0.45 / (6 * 0.195) + 5 / 7) / 3
    )
    assert metrics.fitness(np.full((3, 4), 6.0), STEPS, 6) == pytest.approx(1)


@pytest.mark.parametrize("curve", [[0.0, 0, 0, 0], [1.0, -3, 1, 1], [-1.0, -2, -3, -4]])
def test_ratios_need_a_positive_total_strength(curve):
    curve = np.array(curve)
    both = np.array([curve, curve])
    ratios = metrics.efficiency(curve, STEPS), metrics.stability(curve), metrics.consistency(both)
    assert np.isnan(ratios).all()
    assert np.isnan(metrics.fitness(both, STEPS, 1)) == (curve.max() <= 0)


@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize("learner", [[-50.0, -30, 8, 10], [-9.0, -9, -9, 10], [-5.0, -5, 10, 5]])
def test_an_agent_that_starts_below_random_and_learns_is_fitter_than_any_that_does_not(
    learner, seeds
):
    curves = learner, [0.5] * 4, [-3.0, -2, -2, -1]
    scores = [metrics.fitness(np.tile(each, (seeds, 1)), STEPS, 10) for each in curves]
    assert scores[0] > scores[1] > 0 > scores[2] == -0.2


def test_a_checkpoint_below_random_counts_as_random():
    fitness = metrics.fitness(np.array([[-50.0, -30, 8, 10]]), STEPS, 10)
    assert fitness == pytest.approx((0.45 + (0.8 / 40 + 1 / 50) / 0.195 + 1) / 3)


def test_other_undefined_cases():
    one = np.ones(1)
    cases = (
        metrics.consistency(RISING[None]),
        metrics.stability(one),
        metrics.fitness(RISING[None], STEPS, 0),
        metrics.area(one, one),
        metrics.normalized_reward(one, 2, 2),
        metrics.normalized_cost(-one, one),
    )
    assert np.isnan(cases).all()


def test_a_frontier_s_metrics():
    budget, reward, cost = np.array([[0, 1, 4.0], [2, 4, 10], [0.5, 1, 2]])
    assert metrics.area(budget, reward) == (3 + 21) / 4
    assert metrics.overspend(budget, cost) == 0.5
    assert metrics.normalized_reward(reward, 0, 16) == pytest.approx(1 / 3)
    assert metrics.normalized_cost(budget, cost) == (1.5 + 1 + 0.5) / 3
    assert metrics.kept_reward(reward, np.array([True, False, False]), -5) == 3
    assert metrics.kept_reward(reward, np.array([True, False, True]), 3) == 3


def test_only_a_curve_below_three_in_four_is_pruned_and_not_too_soon():
    shares = np.array([0, 0.25, 0.5, 0.75, 1])
    bar = metrics.pruning_bar([(shares, np.array([0, k, 0, 2 * k, 9])) for k in (1, 2, 3, 4, 5)])
    assert [bar[i] for i in (24, 25, 50, 75, 100)] == [0, 2, 2, 4, 9]
    assert metrics.falls_behind(shares, [0, 0, 2, 4, 0], bar) is None
    assert metrics.falls_behind(shares, [0, 0, 1, 9, 9], bar) == 2
    assert metrics.falls_behind(shares, [3, 0, 0, 0, 0], bar) == 3
