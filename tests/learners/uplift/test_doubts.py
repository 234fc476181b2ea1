"""Trials that are not as they were declared, and answers that the logs cannot give."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rl
from rl.data.summaries import Evaluated, PlanPoint
from rl.logs.source import FrameLogs
from rl.ops.balance import raking_factors
from rl.reporting.tables.campaigns import most_profitable

ROWS = {"env.episode_key": "none"}
PRICED = ROWS | {"env.prices": {0: 0, 1: 1}}


def skewed_trial(rows=4000):
    """Far rows are treated less often, and cost 9 where near ones cost 1. The true mean is 5."""
    rng = np.random.default_rng(100)
    far = rng.random(rows) < 0.5
    action = 1 * (rng.random(rows) < np.where(far, 0.15, 0.6))
    table = pd.DataFrame({"x": rng.random(rows), "km": 10 * far + 10 * rng.random(rows)})
    return table.assign(action=action, cost=action * (1 + 8 * far), reward=rng.normal(action))


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"env.propensity": "randomised", "env.max_cost": 9, "env.ignore": ["km"]},
        {"env.observations": ["x"]},
    ],
)
def test_the_bound_holds_though_an_unused_column_swayed_the_actions(settings):
    result = rl.fit(skewed_trial(), ROWS | settings)
    treats_all = max(result.policy.certificate.settings, key=lambda each: each.cost)
    assert treats_all.cost[0] < 3 < 5 < treats_all.cost_bound[0] < 7
    assert result.policy.certified(3) == "approximate"
    assert "predict the logged action: km." in repr(result)


def test_unused_columns_that_are_balanced_or_plainly_later_raise_no_doubt():
    table = skewed_trial()
    treated = np.where(table.km > 10, 0.15, 0.6)
    table["propensity"] = np.where(table.action, treated, 1 - treated)
    table = table.assign(opened=table.action * (table.x > 0.5), arm=table.action + 1)
    logs = FrameLogs("", table, episode_key="none", observations=("x",)).read()
    assert logs.batch.confounders is None
    assert not logs.warnings


def test_an_unused_column_that_only_the_dear_action_sets_is_asked_about_and_widens_nothing():
    table = skewed_trial().drop(columns="km")
    table["taps"] = table.action * (table.x > 0.5)
    logs = FrameLogs("", table, episode_key="none", observations=("x",)).read()
    assert logs.batch.confounders is None
    assert "predict the logged action: taps." in logs.warnings[0]


def test_raking_gives_each_stratum_its_shares():
    stratum, action = np.array([0, 0, 0, 0, 1, 1]), np.array([0, 1, 1, 1, 0, 0])
    factors = raking_factors([stratum], action, np.full(6, 0.5), np.ones((6, 2), bool), None)
    assert (0.5 * factors[[0, -1]]).tolist() == [[0.25, 0.75], [1, 0]]


@pytest.mark.slow
def test_doing_nothing_is_on_the_dial_of_three_costs():
    rng = np.random.default_rng(100)
    action = rng.integers(4, size=1500)
    costs = {name: (action == i) * rng.random(1500) for i, name in enumerate("abc", 1)}
    table = pd.DataFrame({"x": rng.random(1500), "action": action} | costs)
    table["reward"] = rng.normal(1.0 * (action > 0), 0.3)
    policy = rl.fit(table, ROWS | {"env.costs": list(costs), "learner": "uplift"}).policy
    budgets = dict.fromkeys(costs, np.zeros(100))
    assert set(policy.start(budgets, 0).act(table[:100])) == {0}


def test_a_budget_that_the_logs_show_to_lose_is_not_advised():
    least = PlanPoint(2, 0.5, 0, 0, 0, 0, 0, {})
    evaluated = Evaluated(None, plans=(least, PlanPoint(1, 1.5, 0.8, 1, 0.01, 0, 0, {})))
    assert most_profitable(evaluated, 1) == (0.5, 0, 0, 0)
    paying = replace(evaluated, plans=(least, replace(evaluated.plans[1], gain=1.5)))
    assert most_profitable(paying, 1) == pytest.approx((1.5, 0.5, 0.4, 0.6))


def test_rows_past_the_limit_are_counted_in_a_warning(monkeypatch):
    for module in "evidence.caveats", "evidence.one_step.weighting", "models.tabular.fitting":
        monkeypatch.setattr(f"rl.{module}.MAX_PREDICTIONS", 400)
    result = rl.fit(skewed_trial(500)[["x", "action", "reward"]], PRICED)
    assert "only a random 200 of the 500 rows" in repr(result)


@pytest.mark.parametrize("sales", [0, 1])
def test_a_reward_that_is_hardly_ever_seen_settles_nothing(sales):
    table = skewed_trial(300)[["x", "action"]].assign(reward=1 * (np.arange(300) < sales))
    result = rl.fit(table, PRICED)
    assert result.verdict.standing == "cannot tell"
    assert bool(result.verdict.needed) == bool(sales)
    assert (result.frontier.reward_high > result.frontier.reward_low).all()
    for rows in result.baselines, result.segments:
        assert (rows.gain_high > rows.gain_low).all()
