"""Against costs that are known by dynamic programming or by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rl
from benchmarks.promise_from_logs import Machine, Thresholds, certified, certified_on, judged
from rl.evidence.margins import Estimate, Ranges
from rl.logs.source import FrameLogs
from rl.logs.splitting import Splits, split


def batch_of(table, **settings):
    return FrameLogs("logs", table, **settings).read().batch


def one_step(action, cost):
    n = len(action)
    return pd.DataFrame(
        {"episode": range(n), "load": 0.5, "action": action, "reward": action, "cost": cost}
    )


def certificate_of(training, held_out, *_):
    return certified(Thresholds(training.task), Splits(training, held_out)).certificate


@pytest.mark.parametrize("incidents", [0, 1, 4, 30])
def test_for_rare_incidents_the_bound_is_near_poissons(incidents):
    fields = incidents / 1e4, incidents**0.5 / 1e4, 1e-4, 0
    estimate = Estimate(*map(np.array, fields))
    exact = stats.gamma.ppf(0.99, incidents + 1) / 1e4
    assert exact <= estimate.mean + estimate.margin(Ranges(1, 1), 0.01) < 1.05 * exact


@pytest.mark.slow
def test_four_incidents_in_400_episodes_never_certify_the_boldest_policy_for_nothing():
    batch = batch_of(one_step(np.arange(400) % 2, 1 * (np.arange(400) % 100 == 1)))
    for seed in range(50):
        certificate = certificate_of(*split(batch, 0.5, np.random.default_rng(seed)))
        assert certificate.certified((0,)) == certificate.certified((0.02,)) == "no"
        assert certificate.certified((0.2,)) == "approximate"


def test_the_held_out_episodes_choose_nothing():
    machine, rng = Machine(1, False, False), np.random.default_rng(0)
    training, *others = (batch_of(machine.log(600, rng)) for _ in range(4))
    found = [certificate_of(training, held_out).settings for held_out in others]
    assert len({tuple((m.setting, m.pilot_reward) for m in each) for each in found}) == 1
    assert len({each[-1].cost_bound for each in found}) == 3


@pytest.mark.slow
def test_the_promise_holds_and_would_not_without_the_margin():
    """`benchmarks/promise_from_logs.py` measures the rate itself, and with several steps too."""
    machine = Machine(1, False, True)
    policies = [certified_on(machine, 1000, seed) for seed in range(20)]
    rows = pd.DataFrame(judged(machine, policy) for policy in policies)
    assert rows.fail.sum() <= 1
    assert rows.certified.mean() > 0.5

    def bare(policy):
        settings = tuple(replace(m, cost_bound=m.cost) for m in policy.certificate.settings)
        return replace(policy, certificate=replace(policy.certificate, settings=settings))

    assert sum(judged(machine, bare(policy))["fail"] for policy in policies[:10]) > 4


@pytest.mark.slow
@pytest.mark.parametrize("episodes", [60, 1500])
def test_explain_and_the_frontier_agree_at_every_budget(episodes):
    logs = Machine(3, False, False).log(episodes, np.random.default_rng(0))
    result = rl.fit(logs, {"experiment": "smoke", "learner": "mftq"})
    for row in result.frontier.itertuples():
        said = result.policy.start(row.budget).explain()
        assert said["certified"] == row.certified
        assert (said["expected_reward"], said["expected_cost"]) == pytest.approx(
            (row.reward, row.cost)
        )
        assert row.certified == "no" or row.cost_high <= row.budget + 1e-9
