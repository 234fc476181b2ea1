"""The stored models against scikit-learn, and the knapsack against a linear program."""

from math import fsum

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from sklearn.ensemble import HistGradientBoostingRegressor

from rl.logs.source import FrameLogs
from rl.models.tabular import boosting, kernel, trees
from rl.models.tabular.blending import blend_weights, ranking_weights
from rl.models.tabular.fitting import fit_models
from rl.ops.clusters import Sampling
from rl.ops.knapsack import within_total


@pytest.mark.parametrize("classes", [1, 3])
def test_stored_trees_predict_as_lightgbm_does(classes):
    """Neighbouring values differ by one unit in the last place, so thresholds must round down."""
    rng = np.random.default_rng(0)
    levels = rng.integers(40, size=(3000, 4))
    x = (1 + levels * np.finfo(np.float32).eps).astype(np.float32)
    y = np.sin(levels[:, 0] / 5) + levels[:, 1] / 20 * (levels[:, 2] > 15) + rng.normal(size=3000)
    parameters = boosting.PARAMETERS | {"min_data_in_leaf": 300}
    if classes > 1:
        y = np.digitize(y, [0, 1])
        parameters |= {"objective": "multiclass", "num_class": classes}
    booster = lightgbm.train(parameters, lightgbm.Dataset(x, y), 20)
    boosting.forest_of(booster).add_to(sums := np.zeros((3000, classes)), x)
    assert sums == pytest.approx(booster.predict(x, raw_score=True).reshape(3000, -1), abs=1e-9)
    assert kernel.SPLITS == trees.SPLITS


def test_a_model_that_ranks_well_wins_although_it_exaggerates():
    rng = np.random.default_rng(0)
    effect, noise = rng.normal(size=(2, 20_000))
    sign = rng.choice([-1, 1], 20_000)
    models = [np.outer(each, [-1, 1]) for each in (5 * effect, 0.3 * (effect + 2 * noise))]

    def of_logged_actions(values):
        return values[np.arange(20_000), (sign + 1) // 2] - values.mean(axis=1)

    surprise = rng.normal(sign * effect)
    assert ranking_weights(models, of_logged_actions, surprise, Sampling(), 2)[0] > 0.99
    assert blend_weights(list(map(of_logged_actions, models)), surprise, 2)[0] < 0.5


def test_boosting_is_as_good_as_scikit_learn_s():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(12_000, 4)), columns=list("abcd"))
    action = rng.integers(2, size=len(table))
    truth = np.sin(2 * table.a) + table.b * (table.c > 0) * action
    log = table.assign(action=action, reward=rng.normal(truth))
    batch = FrameLogs("", log, episode_key="none", cost="none").read().batch
    ours = fit_models(batch.take(np.s_[:9000])).models.predicted(batch.observation[9000:])[0]
    x = log.drop(columns="reward")
    theirs = HistGradientBoostingRegressor(max_depth=4, random_state=0).fit(
        x[:9000], log.reward[:9000]
    )
    errors = [
        each - truth[9000:]
        for each in (ours[np.arange(3000), action[9000:], 0], theirs.predict(x[9000:]))
    ]
    assert np.mean(errors[0] ** 2) < 1.1 * np.mean(errors[1] ** 2)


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


def test_what_is_left_buys_an_action_below_the_hull():
    reward, cost = np.array([[0, 1, 10.0]] * 2), np.array([[0, 1, 3.0]] * 2)
    assert within_total(reward, cost, 4.5).tolist() == [2, 1]


@pytest.mark.parametrize(("price", "total", "count"), [(0.25, 5, 20), (0.1, 0.3, 2), (0.07, 7, 99)])
def test_rounding_never_takes_a_plan_past_its_total(price, total, count):
    reward = np.column_stack([np.zeros(200), np.linspace(2, 1, 200)])
    action = within_total(reward, np.tile([0, price], (200, 1)), total)
    assert action.tolist() == [1] * count + [0] * (200 - count)
    assert fsum(action * price) <= total
