"""The stored models against scikit-learn, and the knapsack against a linear program."""

from math import fsum

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.ensemble import HistGradientBoostingRegressor

from rl.nets.tabular import kernel, trees
from rl.nets.tabular.boosting import as_forest
from rl.nets.tabular.folds import blend_weights
from rl.ops.knapsack import within_total


def test_a_stored_forest_predicts_as_the_model_that_it_came_from():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 4)).round(2).astype(np.float32)
    y = np.sin(2 * x[:, 0]) + x[:, 1] * (x[:, 2] > 0)
    model = HistGradientBoostingRegressor(max_depth=trees.DEPTH, max_iter=20).fit(x, y)
    bias, forest = as_forest(model, 20)
    forest.add_to(sums := np.tile(bias, (len(x), 1)), x)
    assert sums[:, 0] == pytest.approx(model.predict(x), abs=1e-9)
    assert (kernel.DEPTH, kernel.SPLITS) == (trees.DEPTH, trees.SPLITS)


def test_a_blend_finds_the_weights_that_made_its_target():
    first, second, useless = np.random.default_rng(0).normal(size=(3, 20_000))
    weights = blend_weights([first, second, useless], 0.7 * first + 0.3 * second, 1)
    assert weights == pytest.approx([0.7, 0.3, 0], abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_a_plan_is_within_one_upgrade_of_the_linear_program(seed):
    rng, (rows, actions) = np.random.default_rng(seed), (60, 4)
    reward, cost = rng.normal(size=(rows, actions)), rng.random((rows, actions))
    total = cost.min(axis=1).sum() + 1 + 4 * seed
    one_each = np.kron(np.eye(rows), np.ones(actions))
    best = -linprog(-reward.ravel(), [cost.ravel()], [total], one_each, np.ones(rows)).fun
    chosen = np.arange(rows), within_total(reward, cost, total)
    assert cost[chosen].sum() <= total
    assert best - 0.15 * np.ptp(reward) <= reward[chosen].sum() <= best + 1e-9


@pytest.mark.parametrize(("price", "total", "count"), [(0.25, 5, 20), (0.1, 0.3, 2), (0.07, 7, 99)])
def test_rounding_never_takes_a_plan_past_its_total(price, total, count):
    reward = np.column_stack([np.zeros(200), np.linspace(2, 1, 200)])
    action = within_total(reward, np.tile([0, price], (200, 1)), total)
    assert action.tolist() == [1] * count + [0] * (200 - count)
    assert fsum(action * price) <= total
