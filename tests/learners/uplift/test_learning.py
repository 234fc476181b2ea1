"""`uplift`, its certificates and its comparisons, against a known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rl
from benchmarks.campaigns import Campaign
from benchmarks.uplift import ESTIMATED, exact, true_dial
from rl.errors import InputError
from rl.evidence.one_step.exact_bounds import exact_bound_for
from rl.evidence.one_step.weighting import WeightedRows
from rl.families.base import Situation
from rl.logs.source import FrameLogs

ROWS = {"env.episode_key": "none"}
PRICED = ROWS | {"env.prices": {"nothing": 0, "mail": 2}}
LINEAR = {"learner": "uplift", "learner.trees": False}


def trial(rows, effect, seed=0, mailed=lambda x: 0.5):
    """Mail adds `effect(x)` to the reward, and costs 1 with the chance x."""
    rng = np.random.default_rng(seed)
    x = rng.random(rows)
    chance = mailed(x) + 0 * x
    mail = rng.random(rows) < chance
    return pd.DataFrame(
        {
            "x": x,
            "action": np.where(mail, "mail", "nothing"),
            "reward": 3 * x + mail * effect(x) + rng.normal(0, 0.5, rows),
            "cost": 1 * mail * (rng.random(rows) < x),
            "propensity": np.where(mail, chance, 1 - chance),
        }
    )


@pytest.mark.slow
def test_a_confounded_campaign_gives_most_of_the_best_gain_and_intervals_that_hold_the_truth():
    campaign, rng = Campaign(100), np.random.default_rng(0)
    result = rl.fit(campaign.log(12_000, rng), ESTIMATED)
    truth, frontier = campaign.truth(table := campaign.customers(20_000, rng)), result.frontier
    reward, cost = true_dial(result.policy, table, truth)(frontier.budget).T
    best = np.interp(cost, *truth.frontier())
    assert (reward - truth.reward[:, 0].mean()).sum() > 0.85 * best.sum()
    assert (cost <= frontier.budget).all()
    assert (np.diff(reward) >= 0).all()
    assert ((frontier.reward_low <= reward) & (reward <= frontier.reward_high)).all()
    assert set(frontier.certified[1:]) == {"approximate"}
    assert result.verdict.headline == "Choosing for each row pays."

    # New logs from another logging policy need no word about the old one.
    other = replace(campaign, taste=-1).log(6000, rng).drop(columns="propensity")
    again = rl.evaluate(result.policy, other, {"budgets": frontier.budget})
    assert again.reward.to_numpy() == pytest.approx(reward, abs=0.1)


@pytest.mark.slow
def test_the_baselines_are_those_worked_by_hand():
    """Mail gains 0.5 on average, and 4/3 (1 - s) more than that for the best share s."""
    log = trial(40_000, lambda x: 4 * x / 1.5 - 5 / 6, mailed=lambda x: 0.7 - 0.4 * x)
    result = rl.fit(log.drop(columns="cost"), PRICED | LINEAR | {"budgets": [0.5]})
    rows = result.baselines.set_index("baseline")
    assert rows.loc[["always nothing", "always mail"], "cost"].tolist() == [0, 2]
    assert rows.reward[["always nothing", "always mail"]].tolist() == pytest.approx(
        [1.5, 2], abs=0.04
    )
    random, logging = rows.loc["best action at random"], rows.loc["logging policy"]
    assert random.cost == pytest.approx(random.policy_cost)
    share = random.policy_cost / 2
    assert random.gain_low < 4 / 3 * share * (1 - share) < random.gain_high < random.gain_low + 0.06
    # The logs mail half, for a gain of 0.161. The better half would gain 0.583.
    assert logging.policy_cost == pytest.approx(logging.cost)
    assert logging.gain_low < 0.583 - 0.161 < logging.gain_high
    assert result.frontier.certified[0] == "exact"


@pytest.mark.parametrize("effect", [0, 1])
def test_an_effect_that_is_the_same_for_all_shows_no_gain_from_choosing(effect):
    result = rl.fit(trial(2000, lambda x: effect).drop(columns="cost"), PRICED)
    assert result.verdict.standing in ("no different", "cannot tell")


def test_a_rare_arm_is_given_to_all_when_it_is_good_for_all():
    log = trial(4000, lambda x: 0.3, mailed=lambda x: 0.03).drop(columns=["cost", "propensity"])
    policy = rl.fit(log, PRICED).policy
    assert (policy.start(np.full(len(log), 2), 0).act(log) == "mail").mean() > 0.95
    assert set(policy.start(np.zeros(len(log)), 0).act(log)) == {"nothing"}
    assert policy.certified(0) == "exact"


@pytest.mark.slow
def test_an_action_is_not_given_where_the_logs_never_try_it():
    log = trial(4000, lambda x: 1, mailed=lambda x: 0.5 * (x < 0.5)).drop(columns="propensity")
    policy = rl.fit(log, ROWS).policy
    actions = policy.start([9, 9], 0).act({"x": [0.2, 0.8]})
    assert actions.tolist() == ["mail", "nothing"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("propensity", "mailed"), [("reported", lambda x: 0.6 - 0.5 * x), ("randomised", lambda x: 0.2)]
)
def test_exact_bounds_keep_their_risk_and_are_not_idle(propensity, mailed):
    settings = {"env.propensity": propensity, "env.max_cost": 1}
    policy = rl.fit(trial(3000, lambda x: x**2, 0, mailed), ROWS | LINEAR | settings).policy
    assert policy.certificate.kind == "exact"
    family, grid = policy.family, np.linspace(0, 1, 2001, dtype=np.float32)[:, None]
    mails = family.task.actions.decode(family.actions_at(Situation(grid, 0, True), [8])[0])
    truth, bounds = (grid[:, 0] * (mails == "mail")).mean(), []
    for seed in range(1, 61):
        logs = FrameLogs(
            "",
            trial(1000, np.sin, seed, mailed),
            episode_key="none",
            propensity=propensity,
            max_cost=1,
        )
        rows = WeightedRows.of(family.models, logs.read(family.task).batch)
        (action,) = rows.actions(family, [8])
        bounds.append(
            exact_bound_for(rows.batch, rows.models)[1](rows, action, np.full(2, 0.5), 0.2, 0)
        )
    assert np.mean(np.array(bounds) < truth) <= 0.2
    assert 0.1 < truth < np.mean(bounds) < truth + 0.08


@pytest.mark.slow
@pytest.mark.parametrize("propensity", ["reported", "randomised"])
def test_a_tiny_arm_does_not_spoil_the_exact_bounds_of_the_others(propensity):
    log = trial(4000, np.sin).assign(propensity=0.5 * 0.99)
    log.loc[:39, ["action", "propensity", "cost"]] = "call", 0.01, 1
    settings = {"env.propensity": propensity, "env.max_cost": 1}
    certificate = rl.fit(log, ROWS | LINEAR | settings).policy.certificate
    assert certificate.kind == "exact"
    assert all(m.cost_bound[0] < m.cost[0] + 0.08 for m in certificate.settings[:6])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"propensity": 0.8}, {}, "do not fit how often"),
        ({}, {"env.propensity": "randomised"}, "not drawn at random"),
    ],
)
def test_propensities_that_are_wrong_give_no_exact_certificate(change, settings, message):
    log = trial(3000, np.sin, mailed=lambda x: 0.8 - 0.6 * x).assign(**change)
    result = rl.fit(log, ROWS | {"env.max_cost": 1} | settings)
    assert result.policy.certificate.kind == "approximate"
    assert message in repr(result)


@pytest.mark.parametrize("rows", [3, 12, 40])
def test_a_handful_of_rows_claims_nothing(rows):
    campaign = Campaign(100)
    result = rl.fit(campaign.log(rows, np.random.default_rng(1)), exact(campaign))
    assert result.verdict.standing == "cannot tell"
    assert np.isfinite(result.frontier[["reward_low", "cost_high"]]).all(axis=None)


def test_episodes_of_several_steps_are_refused():
    log = trial(100, np.sin).assign(episode=np.arange(100) // 2)
    with pytest.raises(InputError, match="not take episodes of several steps"):
        rl.fit(log, {"learner": "uplift"})
