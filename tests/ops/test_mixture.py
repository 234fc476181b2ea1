import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import rl
from rl.ops import bellman, mixture, threads

# A coarse lattice makes ties, duplicates and collinear points common.
lattice = st.lists(st.tuples(st.integers(-2, 4), st.integers(-2, 4)), min_size=1, max_size=12)
budgets = st.integers(-12, 20).map(lambda quarters: quarters / 4)


def by_linear_program(cost, reward, budget):
    """The most reward within the budget, or at the least cost; then the least cost of that."""
    simplex = {"A_eq": [np.ones(len(cost))], "b_eq": [1]}
    best = -linprog(-reward, A_ub=[cost], b_ub=[max(budget, cost.min())], **simplex).fun
    return best, linprog(cost, A_ub=[-reward], b_ub=[-best + 1e-10], **simplex).fun


def by_greedy_mixture(cost, reward, budget):
    (low,), (high,), (p,) = rl.greedy_mixture([cost], [reward], [budget])
    assert 0 <= p <= 1
    return tuple((1 - p) * values[low] + p * values[high] for values in (reward, cost))


@pytest.mark.slow
@settings(max_examples=300)
@given(lattice, budgets)
def test_agrees_with_a_linear_program_on_degenerate_points(points, budget):
    cost, reward = np.array(points, float).T
    expected = by_linear_program(cost, reward, budget)
    assert by_greedy_mixture(cost, reward, budget) == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
@given(st.integers(0, 10**6), st.sampled_from([1e-9, 1, 1e9]), st.sampled_from([1e-9, 1, 1e9]))
def test_agrees_with_a_linear_program_at_any_scale(seed, cost_unit, reward_unit):
    rng = np.random.default_rng(seed)
    cost, budget = rng.random(60), rng.uniform(-0.1, 1.1)
    reward = np.sqrt(cost) - rng.random(60) ** 2 / 10
    found = by_greedy_mixture(cost * cost_unit, reward * reward_unit, budget * cost_unit)
    expected = by_linear_program(cost, reward, budget)
    assert np.divide(found, (reward_unit, cost_unit)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
@settings(max_examples=300)
@given(lattice, st.lists(budgets, min_size=1, max_size=6), st.integers(0, 3))
def test_many_budgets_on_one_hull_match_one_budget_at_a_time(points, limits, absent):
    cost, reward = np.array(points, float).T
    limits = np.sort(limits)
    expected = np.array([by_greedy_mixture(cost, reward, limit) for limit in limits])
    corners = mixture.upper_hull(cost, reward)
    assert np.interp(limits, cost[corners], reward[corners]) == pytest.approx(expected[:, 0])

    q = np.r_[np.tile([99.0, -9], (absent, 1)), np.c_[reward, cost]][None, :, None]
    allowed = (np.arange(q.shape[1]) >= absent)[None]
    assert bellman.budgeted_values(q, allowed, limits[None], 1e4)[0] == pytest.approx(expected)
    low, high, _ = bellman.budgeted_choices(q, allowed, np.array([np.inf]), 1e4)
    assert low == high >= absent


def test_a_case_worked_by_hand():
    cost, reward = [[1, 0, 0.5, 2]] * 3, [[10, 0, 2, 10]] * 3
    low, high, p_high = rl.greedy_mixture(cost, reward, [0.3, -1, 5])
    assert (low.tolist(), high.tolist(), p_high.tolist()) == ([1, 1, 0], [0, 1, 0], [0.3, 0, 0])


def test_threads_give_the_same_answer(monkeypatch):
    cost, reward = np.random.default_rng(0).random((2, 501, 40), np.float32)
    alone = rl.greedy_mixture(cost, reward, cost[:, 0])
    monkeypatch.setattr(threads, "VALUES_PER_THREAD", 10)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 4)
    np.testing.assert_array_equal(rl.greedy_mixture(cost, reward, cost[:, 0]), alone)


@pytest.mark.parametrize(
    ("cost", "reward", "budget", "words"),
    [
        ([[0, 1]], [[0]], [0], r"\[n, m\]"),
        ([[]], [[]], [0], "m >= 1"),
        ([[0]], [[0]], [0, 1], "one per row"),
        ([[np.nan]], [[0]], [0], "finite"),
        ([[0]], [[0]], [np.nan], "NaN"),
    ],
)
def test_bad_arrays_are_refused(cost, reward, budget, words):
    with pytest.raises(ValueError, match=words):
        rl.greedy_mixture(cost, reward, budget)
