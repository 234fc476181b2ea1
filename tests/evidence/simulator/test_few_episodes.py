from dataclasses import replace

import numpy as np
import pytest

from benchmarks import promise
from rl.evidence.bounds import gaffke_bound
from rl.evidence.simulator import samples
from rl.evidence.simulator.calibration import allowance_for
from rl.evidence.simulator.few_episodes import Candidates, plan_for_few
from rl.evidence.simulator.race import Race
from rl.evidence.simulator.sample_sizes import Allowance
from rl.evidence.simulator.samples import Samples

HORIZON = 50
TASK = replace(promise.UNBOUNDED, horizon=HORIZON)
COSTS = np.array([0, 1, 8, 12, 40, 80, 300.0])
# The user's rule is the last but one, and a mixture of its neighbours beats it.
MEANS = np.column_stack([[0, 5, 7, 8, 10, 9, 11], COSTS])
RULE = 5
BUDGETS = [(5.0,), (15.0,), (60.0,)]
UNSURE = np.zeros(len(COSTS), bool)


def planned(episodes, estimates=None, never_costs=UNSURE, means=MEANS, rule=RULE):
    def play(name, setting, count, steps):
        assert count * HORIZON <= steps
        return np.tile([*means[setting], HORIZON, np.nan], (count, 1))

    played = Samples(play, len(means), TASK, episodes * HORIZON)
    plan = plan_for_few(played, Candidates(never_costs, BUDGETS, rule, estimates), np.inf)
    return plan, played.episodes


def test_estimates_from_training_replace_the_pilot():
    plan, piloted = planned(48, MEANS)
    assert piloted == 0
    assert plan.safest == [1]  # the richest within half of the least budget
    assert plan.corners.tolist() in ([1, 3, RULE], [1, 4, RULE])  # for 15 or for 60
    assert plan.sizes.tolist() == [24, 12, 12]


@pytest.mark.parametrize("episodes", [6, 12, 13, 30, 99])
@pytest.mark.parametrize("known", [0, 3, 7])
def test_the_rule_is_bounded_and_every_episode_is_used(episodes, known):
    estimates = np.where(np.arange(7)[:, None] < known, MEANS, np.nan)
    plan, piloted = planned(episodes, estimates)
    assert RULE in plan.corners or episodes < 12
    assert plan.sizes.min() >= 2
    assert piloted + plan.sizes.sum() == episodes


def test_a_free_setting_starts_the_dial_and_takes_few_episodes():
    plan, _ = planned(48, MEANS, COSTS == 0)
    assert plan.safest == [0]
    assert plan.sizes.argmin() == 0


def test_a_rich_setting_that_showed_no_cost_is_not_bounded_alone():
    means = np.column_stack([np.arange(7), np.zeros(7)])
    assert planned(30, means, means=means, rule=None)[0].corners.tolist() == [5, 6]


def test_gaffkes_bound_is_the_binomial_one_for_clean_episodes_and_moves_with_the_costs():
    clean = 100 * (1 - 0.05 ** (1 / 20))
    assert gaffke_bound(np.zeros(20), 100, 0.05) == pytest.approx(clean)
    assert gaffke_bound(np.full(20, -7.0), 93, 0.05) == pytest.approx(clean - 7)
    assert gaffke_bound(np.full(3, 2.0), 2, 0.05) == 2


@pytest.mark.slow
def test_skewed_costs_keep_the_promise_only_because_the_worst_is_raised(monkeypatch):
    """`benchmarks/promise.py` measures the rate itself, over many more calibrations."""
    case = promise.at_size(promise.CASES["skewed"], "30")

    def failures():
        found = (promise.calibrated(case, seed)[0] for seed in range(100, 180))
        return sum(promise.fails(each, case.true_cost) for each in found)

    assert failures() <= 4
    monkeypatch.setattr(samples, "plausible_worst", lambda costs, settings, alike, *_: alike)
    assert failures() > 12


def steps_with_budgets(cost_of):
    """Those of a race among 12 settings, with episodes of 100 steps."""
    costs = np.geomspace(0.01, 0.6, 12)

    def play(name, setting, count, steps):
        luck = np.random.default_rng(len(name)).random(count)
        columns = costs[setting] ** 0.5 + luck, cost_of(costs[setting], luck), 100, np.nan
        return np.column_stack(np.broadcast_arrays(*columns))

    allowance = allowance_for(None, 5000, False, length=100, has_budgets=True)
    played = Samples(play, 12, replace(TASK, horizon=100), dearest_steps=[np.array([0.01])])
    budgets = [(0.03,), (0.1,)]
    return Race(played, allowance, np.array([0.5, 0, 100]), 0.05, costs < 0, budgets).run().steps


def test_named_budgets_take_more_than_a_third_of_the_steps_only_for_a_large_gain():
    usual = allowance_for(None, 5000, False, length=100).steps
    assert steps_with_budgets(lambda mean, luck: mean * (0.8 + 0.4 * luck)) < 0.37 * usual
    assert 0.5 * usual < steps_with_budgets(lambda mean, luck: 1.0 * (luck < mean)) < 1.05 * usual


def test_short_episodes_keep_their_allowance():
    assert allowance_for(None, 5000, False, length=10, has_budgets=True) == allowance_for(
        None, 5000, False, length=10
    )


def test_a_start_that_could_barely_certify_a_budget_gets_nearly_all_the_episodes():
    means = np.column_stack([np.arange(7), [0, 0, 0, 0, 0, 80, 300]])
    played = Samples(None, len(means), TASK, 70 * HORIZON, worst_seen=np.array([700.0]))
    plan = plan_for_few(played, Candidates(UNSURE, BUDGETS, RULE, means), np.inf)
    assert plan.corners.tolist() == [3, RULE]  # and not 4, the richest that showed no cost
    assert plan.sizes.tolist() == [60, 10]


@pytest.mark.parametrize(("start_on_easy_days", "fallback"), [(0, 0), (50, 1)])
def test_a_fallback_is_judged_on_the_episodes_that_both_settings_played(
    start_on_easy_days, fallback
):
    def play(name, setting, count, steps):
        is_hard = np.arange(count) == 20
        cost = [np.where(is_hard, 300, start_on_easy_days), 700 * is_hard][setting]
        return np.column_stack(np.broadcast_arrays(setting, cost, HORIZON, np.nan))

    played = Samples(play, 2, TASK, 60 * HORIZON, worst_seen=np.array([700.0]))
    estimates = np.array([[0, 0], [1, 80.0]])
    known = np.array([0, 0, HORIZON]), 0.05, np.zeros(2, bool), BUDGETS, 1, estimates
    chosen = Race(played, Allowance(60), *known, is_few=True).run()
    assert chosen.measured.mean[1, 1] == 0  # the rule's few episodes were all easy
    assert chosen.fallbacks == (fallback,)


def test_after_a_model_a_setting_far_beyond_the_budgets_only_ends_the_dial():
    played = Samples(None, len(MEANS), TASK, 1000 * HORIZON)
    plan = plan_for_few(played, Candidates(UNSURE, BUDGETS, None, MEANS, is_modelled=True), np.inf)
    assert plan.corners.tolist() == [1, 2, 3, 4, 6]
    assert plan.sizes == pytest.approx(1000 * np.array([1, 1, 1, 1, 0.15]) / 4.15, abs=1)
