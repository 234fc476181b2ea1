from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog

from rl.ops.coverage import coverage_set
from rl.ops.linear_program import ParametricProgram, best_within
from rl.ops.several_totals import within_totals


@pytest.mark.parametrize(("costs", "whole"), list(product((1, 2, 3, 4), (False, True))))
def test_every_budget_gets_the_linear_programs_optimum_even_among_ties(costs, whole):
    rng = np.random.default_rng(costs)
    points = rng.integers(3, size=(25, 1 + costs)) * 1.0 if whole else rng.random((25, 1 + costs))
    points[:, 0] += points[:, 1:].sum(axis=1) ** 0.5
    units = 10.0 ** rng.integers(-4, 5, 1 + costs)
    budgets = rng.uniform(-0.1, 1.1, (40, costs)) * points[:, 1:].max()
    found = ParametricProgram.of(points * units).solve(budgets * units[1:])
    for budget, weights, excess in zip(budgets, found.weights, found.excess, strict=True):
        best = linprog(-points[:, 0], points[:, 1:].T, budget, [np.ones(25)], [1])
        assert excess.any() != best.success
        if best.success:
            assert weights @ points[:, 0] == pytest.approx(-best.fun, abs=1e-5)
            assert (weights @ points[:, 1:] <= budget + 1e-7).all()


def test_prices_and_the_cost_in_the_way_by_hand():
    points = np.array([[0.0, 0, 1], [6, 2, 1], [3, 0, 2]])
    program = ParametricProgram.of(points)
    weights, prices, excess = program.solve(np.array([[1, 1.25], [1, 0.5], [np.inf, np.inf]]))
    assert weights[0] == pytest.approx([0.25, 0.5, 0.25])
    assert prices[[0, 2]] == pytest.approx(np.array([[3, 3], [0, 0]]), abs=1e-5)
    assert excess == pytest.approx(np.array([[0, 0], [0, 0.5], [0, 0]]))
    assert best_within(points, np.array([1, 1.25])).shadow_prices == pytest.approx([3, 3])


def test_a_coverage_set_keeps_the_corners_and_drops_what_they_mix_to():
    corners = np.array([[0.0, 0, 0], [4, 1, 0], [3, 0, 1], [5, 1, 1]])
    inside = np.random.default_rng(0).dirichlet(np.ones(4), 30) @ corners - (0.01, 0, 0)
    assert coverage_set(np.vstack([inside, corners]), 10).tolist() == [30, 31, 32, 33]


@pytest.mark.parametrize("seed", range(3))
def test_a_small_plan_is_the_best_of_all_that_fit(seed):
    values = np.random.default_rng(seed).random((7, 3, 3)) * [[0], [1], [1]]
    every = values[np.arange(7), list(product(range(3), repeat=7))].sum(axis=1)
    action, excess = within_totals(values, totals := np.array([1.5, 1.0]))
    reward, *spent = values[np.arange(7), action].sum(axis=0)
    assert not excess.any()
    assert (spent <= totals).all()
    assert reward == pytest.approx(every[(every[:, 1:] <= totals).all(axis=1), 0].max(), rel=1e-3)


def test_many_equal_rows_are_split_among_the_actions():
    values = np.tile([[0.0, 0, 0], [2, 1, 0], [1, 0, 1]], (20_000, 1, 1))
    action, _ = within_totals(values, np.array([3000, 5000.5]))
    assert np.bincount(action).tolist() == [12_000, 3000, 5000]


@pytest.mark.parametrize("seed", range(5))
def test_points_that_are_all_but_in_one_plane_give_few_bases_and_the_best_reward(seed):
    rng = np.random.default_rng(seed)
    costs = rng.integers(0, 4, (80, 3)) + 1e-13 * rng.normal(size=(80, 3))
    points = np.column_stack([costs @ (1, 2, 0), costs])
    program, budgets = ParametricProgram.of(points), rng.uniform(1, 3, (20, 3))
    assert len(program.bases) < 10_000  # of about two million
    best = [-linprog(-points[:, 0], costs.T, each, np.ones((1, 80)), [1]).fun for each in budgets]
    assert program.solve(budgets).weights @ points[:, 0] == pytest.approx(best, 1e-4)


@pytest.mark.parametrize(("money", "texts"), [(0, 0), (2.005, 200), (50, 1000)])
def test_small_totals_are_met_beside_a_very_dear_action(money, texts):
    values = np.tile([[0, 0, 0], [0.2, 0.01, 0], [0.4, 400, 90]], (1000, 1, 1))
    action, excess = within_totals(values, np.array([money, 600.0]))
    assert not excess.any()
    assert np.bincount(action, minlength=3).tolist() == [1000 - texts, texts, 0]
