from collections import Counter

import gymnasium as gym
import numpy as np
import pytest

import rl
from rl.evidence.simulator.evidence import _drawn

pytestmark = pytest.mark.slow

HORIZON = 4


class Tap(gym.Env):
    """Each step's flow is its reward and its cost. Much of the reward is the episode's luck."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.luck = self.np_random.normal()
        return 0, {}

    def step(self, action):
        return 0, action**0.5 + self.luck, False, False, {"cost": float(action)}


def half_open(observation):
    return 1


def fitted(**changed):
    settings = {"env.horizon": HORIZON, "budgets": [0, 6, 100], "workers": 1, "seed": 100}
    settings |= {"learner": "table", "collect.exploration": "random"}
    return rl.fit(Tap, settings | {key.replace("__", "."): each for key, each in changed.items()})


def test_under_a_cap_the_figures_come_from_the_episodes_of_the_bounds():
    result = fitted(max_steps=150 * HORIZON, rule__function=half_open)
    certificate = result.policy.certificate
    richest = certificate.corners[-1]
    row = result.frontier.iloc[-1]
    assert row.episodes >= richest.episodes
    evaluated = result._record.evaluated
    assert evaluated.chosen_among == len(certificate.settings) > 1
    assert result.simulator_steps["evaluation"] < result.simulator_steps["calibration"] / 3

    # The rule has met the same luck, so none of that is left in the difference.
    (gain,) = [each for each in evaluated.gains if each.budget == (100,)]
    assert gain.gain.mean == pytest.approx(HORIZON * (2**0.5 - 1), abs=1e-4)

    # The interval holds for all the settings at once, so it is wider than one setting's.
    (corner,) = [each.measured for each in evaluated.corners if each.setting == richest.setting]
    assert row.reward_high - row.reward > 2.3 * corner.reward_error


def test_a_budget_draws_its_share_from_unequal_settings_and_no_seed_twice():
    policy = fitted(max_steps=150 * HORIZON, env__prices={0: 0, 1: 1, 2: 2}).policy
    low, high = policy.certificate.corners[:2]
    budget = (0.75 * low.cost_bound[0] + 0.25 * high.cost_bound[0],)
    columns = {
        m.setting: {"steps": np.ones(n), "seed": np.arange(n), "setting": np.full(n, m.setting)}
        for m, n in ((low, 100), (high, 10))
    }
    rows = _drawn(policy, budget, columns, seed=0)
    assert Counter(rows["setting"].tolist()) == {low.setting: 30, high.setting: 10}
    assert len(set(rows["seed"])) == 40


def test_episodes_that_the_user_asks_for_are_fresh():
    few = {"collect__episodes": 50, "calibrate__episodes": 120, "evaluate__episodes": 20}
    result = fitted(max_steps=10**6, **few)
    assert result._record.evaluated.chosen_among == 1
    assert set(result.frontier.episodes) == {20}


def test_with_thirty_episodes_the_verdict_claims_neither_a_gain_nor_a_tie():
    result = fitted(max_steps=30 * HORIZON, rule__function=half_open)
    assert sum(result.simulator_steps.values()) <= 30 * HORIZON
    assert result.policy.certified(100) == "approximate"
    assert str(result).startswith("Cannot tell")
    assert "max_steps" in str(result)


def test_a_budget_that_only_the_margin_leaves_uncertified_comes_with_the_remedy():
    result = fitted(max_steps=30 * HORIZON, budgets=[4.1], learner="rule", rule__function=half_open)
    assert result.policy.certified(4.1) == "no"
    assert "Raise max_steps or max_minutes to lower it." in str(result)


@pytest.mark.parametrize("learner", ["table", "auto"])
def test_an_action_with_a_price_of_zero_certifies_a_budget_of_zero(learner):
    prices = {0: 0, 1: 1, 2: 2}
    result = fitted(max_steps=60 * HORIZON, learner=learner, env__prices=prices)
    row = result.frontier.iloc[0]
    assert (row.certified, row.cost_high) == ("exact", 0)
    assert {result.policy.start(0, seed=seed).act(0) for seed in range(10)} == {0}


def test_a_price_of_zero_is_no_proof_where_a_failed_episode_has_a_cost():
    prices = {0: 0, 1: 1, 2: 2}
    failing = {"env__on_failure": "max_cost", "env__max_cost": 8}
    result = fitted(max_steps=60 * HORIZON, env__prices=prices, **failing)
    assert result.policy.certified(0) == "no"


def test_where_the_scenarios_set_the_floor_the_remedy_is_more_of_them():
    class Site(Tap):
        def __init__(self, site):
            self.site = site

    settings = {"env.horizon": HORIZON, "env.max_cost": 8, "budgets": [4.5], "workers": 1}
    settings |= {"learner": "rule", "rule.function": half_open, "max_steps": 2000, "seed": 100}
    text = str(rl.fit(Site, settings | {"env.scenarios": [{"site": i} for i in range(10)]}))
    assert "List more scenarios to lower it." in text
    assert "max_minutes to lower it" not in text
