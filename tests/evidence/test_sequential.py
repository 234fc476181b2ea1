"""Estimates from logs of several steps, against dynamic programming and cases worked by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rl
from benchmarks.promise_from_logs import Machine, Thresholds, certified
from rl.data.context import Context
from rl.data.risk import Risk
from rl.evidence.log_kinds import log_evidence
from rl.logs.settings import Offline
from rl.logs.source import FrameLogs
from rl.logs.splitting import Splits

NEVER, ALWAYS = 0, 11
QUICK = Offline(refits=3, updates=200)


def table_of(action, reward, cost=None, load=0.5, **more):
    """From [episodes, steps] arrays."""
    episodes, steps = action.shape
    columns = {"episode": np.arange(episodes).repeat(steps), "load": load, "action": action}
    columns |= {"reward": reward, "cost": action if cost is None else cost} | more
    return pd.DataFrame({k: np.ravel(v) if np.ndim(v) else v for k, v in columns.items()})


def evidence_on(table, discount=1.0, risk=Risk(), **settings):  # noqa: B008
    batch = FrameLogs("logs", table, **settings).read().batch
    context = Context(0, gamma=discount, gamma_c=discount)
    return log_evidence(batch.task.under(risk), Splits(batch, batch), context, QUICK)


def measured(table, settings, *how, **reading):
    evidence = evidence_on(table, *how, **reading)
    return evidence.estimate(Thresholds(evidence.task), settings, 0.05)


def coins(episodes, steps, chance=0.5, seed=0):
    return 1 * (np.random.default_rng(seed).random((episodes, steps)) < chance)


def holds(found, truth, widest):
    return (np.abs(found.mean - truth) <= found.margin + 1e-3).all() and found.margin.max() < widest


def test_the_costs_are_those_of_dynamic_programming():
    machine = Machine(6, False, False, 2)
    evidence = evidence_on(machine.log(1500, np.random.default_rng(0)))
    family = Thresholds(evidence.task)
    found = evidence.estimate(family, [3, 6, 9], 0.05)
    truth = [machine.true_cost(family, setting) for setting in (3, 6, 9)]
    assert found.trusted.all()
    assert (np.abs(found.mean[:, 1] - truth) <= found.margin[:, 1]).all()
    assert found.margin[:, 1].max() < 0.15 < np.ptp(truth)


def test_the_doubt_is_that_of_the_steps_that_act_as_the_policy_would():
    """An eighth of 800 steps push. Their mean reward has an error of 0.1, and there are two."""
    action = coins(400, 2, 1 / 8)
    found = measured(table_of(action, np.random.default_rng(1).normal(action, 1)), [NEVER, ALWAYS])
    assert found.margin[:, 0] == pytest.approx(1.96 * 2 / np.sqrt([700, 100]), rel=0.35)


def test_an_endless_task_is_estimated_past_the_end_of_its_logs():
    action = coins(100, 20)
    found = measured(table_of(action, action), [NEVER, ALWAYS], 0.99, continuing=True)
    assert found.mean[:, 1] == pytest.approx([0, 100], abs=0.05)


def test_episodes_that_end_early_earn_no_more():
    """A push earns 1, and ends the episode one time in four."""
    action = coins(1500, 5)
    ends = action * coins(1500, 5, 0.25, seed=1)
    table = table_of(action, action, load=np.random.default_rng(2).random(action.shape))
    found = measured(table[(ends.cumsum(axis=1) == ends).ravel()], [ALWAYS])
    assert holds(found, (1 - 0.75**5) / 0.25, widest=0.3)


def test_under_a_limit_the_cost_is_the_chance_of_passing_it():
    """Three pushes each cost 1 half of the time, so half of the episodes cost more than 1."""
    action = coins(2000, 3)
    table = table_of(action, action, action * coins(2000, 3, seed=1))
    assert holds(measured(table, [ALWAYS], 1.0, Risk(1.0, "chance")), [3, 0.5], widest=0.15)


@pytest.mark.parametrize(("wear", "widest"), [(0, 0.03), (0.2, 0.8)])
def test_a_past_that_the_observation_forgets_is_allowed_for(wear, widest):
    """A push earns 1, less `wear` for each earlier one. Its row alone says 4 - 2.4 * wear."""
    action = coins(3000, 4, 0.4)
    reward = np.random.default_rng(1).normal(action * (1 - wear * (action.cumsum(axis=1) - 1)), 0.1)
    found = measured(table_of(action, reward), [ALWAYS])
    assert found.mean[0, 0] == pytest.approx(4 - 6 * wear, abs=0.06)
    assert found.margin[0, 0] < widest


def test_the_doubt_counts_customers_and_not_their_episodes():
    action, customer = coins(3000, 4), np.arange(12_000).reshape(-1, 4) // 80
    found = measured(table_of(action, action + np.sin(customer), customer_id=customer), [ALWAYS])
    assert found.margin[0, 0] == pytest.approx(1.96 * 4 * (0.5 / 150) ** 0.5, rel=0.2)


def confounded(is_lasting):
    """A hidden score earns 0.5, and drew the action. Pushes earn nothing."""
    keen = coins(6000, 1 if is_lasting else 3).repeat(3 if is_lasting else 1, axis=1)
    chance = 0.3 + 0.4 * keen
    action = coins(6000, 3, chance, seed=1)
    load = (action.cumsum(axis=1) - action) / 2
    return table_of(action, keen / 2, load=load, propensity=np.where(action, chance, 1 - chance))


@pytest.mark.parametrize(("is_lasting", "window"), [(False, 1), (True, 3)])
def test_stated_propensities_remove_what_a_hidden_score_did(is_lasting, window):
    table = confounded(is_lasting)
    evidence = evidence_on(table)
    found = evidence.estimate(Thresholds(evidence.task), [NEVER, ALWAYS], 0.05)
    assert holds(found, [[0.75, 0], [0.75, 3]], widest=0.12)
    assert evidence._modelling.deconfounding.window == window
    assert measured(table.drop(columns="propensity"), [ALWAYS]).mean[0, 0] > 1


@pytest.mark.parametrize(
    ("stated", "is_refuted"),
    [(lambda table: table.propensity / 3, True), (0.9, True), (0.5, False)],
)
def test_propensities_that_cannot_be_right_are_not_used(stated, is_refuted):
    evidence = evidence_on(confounded(False).head(3000).assign(propensity=stated))
    assert evidence._modelling.deconfounding.is_refuted == is_refuted


def test_states_that_the_logs_never_reach_are_not_trusted():
    table = Machine(10, False, True).log(1000, np.random.default_rng(0))
    low_starts = table.episode[(table.step == 0) & (table.load < 0.3)]
    found = measured(table[table.episode.isin(low_starts)], [2, ALWAYS])
    assert found.trusted.tolist() == [True, False]


def never_pushed_when_high():
    load = np.random.default_rng(1).random((300, 4))
    action = coins(300, 4) * (load < 0.5)
    table = table_of(action, action * (1 + load), load=load)
    return table.assign(action=table.action.map({0: "idle", 1: "push"}))


def test_the_dial_keeps_to_what_the_logs_vouch_for():
    table = never_pushed_when_high()
    halves = (FrameLogs("logs", table[table.episode % 2 == i]).read().batch for i in (0, 1))
    splits = Splits(*halves)
    policy = certified(Thresholds(splits.training.task), splits)
    ((richest, _),) = policy.certificate.lottery((100.0,))
    assert 0.4 < policy.family.knobs[richest.setting] < 0.75
    assert policy.certified(100) == "approximate"


def test_a_rule_beyond_the_logs_gets_no_figure_and_advice_on_what_to_log(capfd):
    def always(observation):
        return "push"

    found = rl.evaluate(always, never_pushed_when_high(), {"offline.refits": 2})
    assert found[["reward", "reward_low", "cost", "cost_high", "gain"]].isna().all(axis=None)
    assert set(found.certified) == {"no"}
    advice = "episodes that take the action push more often, above all where load is between 0."
    assert advice in capfd.readouterr().err


def test_a_verdict_quotes_no_figure_of_a_rule_beyond_the_logs():
    def always(observation):
        return "push"

    settings = {"rule.function": always, "budgets": [1], "offline.refits": 2}
    settings |= {"learner": "mftq", "learner.updates": 200}
    result = rl.fit(never_pushed_when_high(), settings)
    assert "logging policy" in result.verdict.headline
    assert "rule" not in set(result.baselines.baseline)
    assert "The logs cannot vouch for the rule always()" in repr(result)


def test_too_few_episodes_leave_the_policy_without_a_figure_anywhere():
    action = coins(16, 3)
    settings = {"learner": "table", "budgets": [1], "offline.refits": 2}
    result = rl.fit(table_of(action, action), settings)
    assert result.frontier.reward.isna().all()
    assert result.baselines[["policy_reward", "policy_cost", "gain"]].isna().all(axis=None)
    assert result.baselines.reward.notna().all()


def test_a_free_action_certifies_a_budget_of_zero_exactly():
    action = coins(200, 3)
    table = table_of(action, action).drop(columns="cost")
    settings = {"env.prices": {"0": 0, "1": 1}, "budgets": [0], "learner": "table"}
    row = rl.fit(table, settings | {"offline.refits": 2}).frontier.iloc[0]
    assert (row.certified, row.cost, row.cost_high) == ("exact", 0, 0)


def test_the_held_out_episodes_choose_nothing():
    machine, rng = Machine(3, False, False), np.random.default_rng(0)
    training, *others = (FrameLogs("logs", machine.log(200, rng)).read().batch for _ in range(3))
    family = Thresholds(training.task)
    first = log_evidence(training.task, Splits(training, others[0]), Context(0), QUICK)
    second = replace(first, splits=Splits(training, others[1]))
    assert (first.pilot(family).mean == second.pilot(family).mean).all()
    assert (first.estimate(family, [6], 0.05).mean != second.estimate(family, [6], 0.05).mean).all()
