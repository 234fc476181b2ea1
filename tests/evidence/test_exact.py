from dataclasses import replace

import numpy as np
import pytest

from rl.data.model import FiniteModel
from rl.envs.tasks.finite import RandomFinite
from rl.evidence.exact import Solver
from tests.exact import budgeted_value_iteration, optimum

# One state and two steps. The actions are (reward, cost) = (0, 1), (3, 2) and (4, 4).
LADDER = FiniteModel(
    np.ones(1), np.ones((1, 3, 1)), np.array([[0, 3, 4.0]]), np.array([[[1], [2], [4.0]]]), 2
)


def test_a_case_worked_by_hand():
    solver = Solver(LADDER)
    assert np.array(solver.frontier()).tolist() == [[2, 4, 8], [0, 6, 8]]
    assert [optimum(solver, b) for b in (1.9, 3, 6, 99)] == [None, *map(pytest.approx, (3, 7, 8))]
    assert solver.value_of(np.array([0.5, 0, 0.5])).tolist() == [4, 5]


def test_discounts_apply_to_each_signal():
    assert optimum(Solver(LADDER, gamma=0.5, gamma_c=0.25), 2.5) == pytest.approx(4.5)


@pytest.mark.parametrize("instance", range(100, 104))
def test_the_linear_program_agrees_with_backward_induction(instance):
    solver = Solver(replace(RandomFinite(instance).model(), horizon=8), gamma=0.95)
    cost, reward = solver.frontier()
    for budget in np.linspace(cost[0], 1.1 * cost[-1], 6)[1:]:
        assert optimum(solver, budget) == pytest.approx(np.interp(budget, cost, reward), rel=1e-4)


def test_budgeted_value_iteration_is_optimal_without_chance():
    values = budgeted_value_iteration(LADDER, np.arange(9.0))
    assert values[:, 0] == pytest.approx([0, 0, 0, 3, 6, 6.5, 7, 7.5, 8])
    assert values[:, 1] == pytest.approx([2, 2, 2, 3, 4, 5, 6, 7, 8])


@pytest.mark.parametrize("instance", [100, 101])
def test_budgeted_value_iteration_nears_the_optimum_from_below(instance):
    solver = Solver(replace(RandomFinite(instance).model(), horizon=6))
    top = 6 * solver.model.cost.max()
    reward, cost = budgeted_value_iteration(solver.model, np.linspace(0, top, 121)).T
    best = np.interp(cost, *solver.frontier())
    assert (reward <= best * 1.001).all()
    assert reward.sum() > 0.97 * best.sum()
