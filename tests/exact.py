"""Two more ways to solve a finite task, against which the product's own is held."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from rl import greedy_mixture


def optimum(solver, budget):
    """The most reward within the budget, or None if no policy keeps to it.

    A linear program over how often each action is taken in each state at each step.
    """
    model, (states, actions) = solver.model, solver.model.reward.shape
    leaving = sparse.kron(sparse.eye(states), np.ones((1, actions)))
    flow = sparse.kron(sparse.eye(model.horizon), leaving)
    flow -= sparse.kron(sparse.eye(model.horizon, k=-1), model.transition.reshape(-1, states).T)
    steps = np.arange(model.horizon)
    reward = np.outer(solver.gamma**steps, model.reward).ravel()
    costs = np.array(
        [np.outer(solver.gamma_c**steps, c).ravel() for c in model.cost.transpose(2, 0, 1)]
    )
    # The solver's tolerances are absolute.
    reward_unit, *units = (np.abs(signal).max() or 1 for signal in (reward, *costs))
    solution = linprog(
        -reward / reward_unit,
        A_ub=costs / np.array(units)[:, None],
        b_ub=np.divide(budget, units),
        A_eq=flow,
        b_eq=np.pad(model.start, (0, states * (model.horizon - 1))),
    )
    return float(-solution.fun * reward_unit) if solution.success else None


def budgeted_value_iteration(model, grid):
    """The (reward, cost) of starting with each budget on a grid, which `bftq` approximates.

    It hands one budget to all next states, so it can fall short where outcomes are random.
    """
    states, signals = len(model.start), np.dstack([model.reward, model.cost])[:, :, None]
    values, rows = np.zeros((states, len(grid), 2)), np.arange(states * len(grid))
    for _ in range(model.horizon):
        q = signals + np.einsum("san,nbv->sabv", model.transition, values)
        q = q.reshape(states, -1, 2).repeat(len(grid), axis=0)
        low, high, p_high = greedy_mixture(q[..., 1], q[..., 0], np.tile(grid, states))
        values = (q[rows, low] + p_high[:, None] * (q[rows, high] - q[rows, low])).reshape(
            values.shape
        )
    return np.einsum("s,sbv->bv", model.start, values)
