"""Against costs that are known by dynamic programming or by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rl
from benchmarks.promise_from_logs import Machine, Thresholds, certified, certified_on, judged
from rl.data.context import Context
from rl.data.summaries import Collected
from rl.evidence.calibration.certificate import Calibrate, calibrate
from rl.evidence.choices import LoggedChoices
from rl.evidence.margins import Estimate, Ranges
from rl.evidence.sequential.doubly_robust import MatchedModel
from rl.evidence.sequential.evidence import SequentialEvidence
from rl.logs.settings import Offline
from rl.logs.source import FrameLogs
from rl.logs.splitting import Splits, split

NEVER, ALWAYS = 0, 11


def batch_of(table, **settings):
    return FrameLogs("logs", table, **settings).read().batch


def one_step(action, cost):
    n = len(action)
    return pd.DataFrame(
        {"episode": range(n), "load": 0.5, "action": action, "reward": action, "cost": cost}
    )


def estimates(batch, settings, discount=1.0):
    choices = LoggedChoices(Thresholds(batch.task), batch)
    return MatchedModel(choices, batch).estimates(
        choices.setting_starts(settings), discount, discount
    )


def certificate_of(training, held_out, *_):
    return certified(Thresholds(training.task), Splits(training, held_out)).certificate


def test_the_doubt_is_that_of_the_episodes_that_act_as_the_policy_would():
    action = np.arange(1000) < 40
    _, cost = estimates(batch_of(one_step(action * 1, 1 * (np.arange(1000) < 10))), [NEVER, ALWAYS])
    assert cost.mean == pytest.approx([0, 0.25])
    assert cost.error == pytest.approx([0, (0.25 * 0.75 / 39) ** 0.5])
    assert cost.weight == pytest.approx([1 / 960, 1 / 40])


@pytest.mark.parametrize("incidents", [0, 1, 4, 30])
def test_for_rare_incidents_the_bound_is_near_poissons(incidents):
    fields = incidents / 1e4, incidents**0.5 / 1e4, 1e-4, 1, 0, 0
    estimate = Estimate(*map(np.array, fields))
    exact = stats.gamma.ppf(0.99, incidents + 1) / 1e4
    assert exact <= estimate.mean + estimate.margin(Ranges(1, 1), 0.01) < 1.05 * exact


def test_an_endless_task_is_estimated_past_the_end_of_its_logs():
    action = np.random.default_rng(0).integers(2, size=2000)
    table = one_step(action, action).assign(episode=np.arange(2000) // 20)
    _, cost = estimates(batch_of(table, continuing=True), [NEVER, ALWAYS], 0.99)
    assert cost.mean == pytest.approx([0, 100], abs=1e-3)


@pytest.mark.slow
def test_four_incidents_in_400_episodes_never_certify_the_boldest_policy_for_nothing():
    batch = batch_of(one_step(np.arange(400) % 2, 1 * (np.arange(400) % 100 == 1)))
    for seed in range(50):
        certificate = certificate_of(*split(batch, 0.5, np.random.default_rng(seed)))
        assert certificate.certified((0,)) == certificate.certified((0.02,)) == "no"
        assert certificate.certified((0.2,)) == "approximate"


def test_an_action_that_few_episodes_take_is_played_but_not_certified():
    action = np.arange(400) < 8
    training = batch_of(one_step(action * 1, 1 * (np.arange(400) == 0)))
    splits = Splits(training, batch_of(one_step(action * 1, 0)))
    evidence = SequentialEvidence(training.task, Context(0), splits, Offline())
    collected = Collected.of(training, ())
    policy, _ = calibrate(Thresholds(training.task), evidence, Calibrate(), collected)
    certificate = policy.certificate
    assert certificate.certified(certificate.smallest_budgets) == "approximate"
    assert (certificate.certified((0.3,)), certificate.certified((9,))) == ("no", "no")
    assert certificate.lottery((9.0,))[0][0].setting > NEVER
    assert "too few logged episodes" in certificate.caveats[0]


def test_the_held_out_episodes_choose_nothing():
    machine, rng = Machine(1, False, False), np.random.default_rng(0)
    training, *others = (batch_of(machine.log(600, rng)) for _ in range(4))
    found = [certificate_of(training, held_out).settings for held_out in others]
    assert len({tuple((m.setting, m.pilot_reward) for m in each) for each in found}) == 1
    assert len({each[-1].cost_bound for each in found}) == 3


@pytest.mark.slow
@pytest.mark.parametrize("machine", [Machine(1, False, True), Machine(4, False, False, 3)])
def test_the_promise_holds_and_would_not_without_the_margin(machine):
    """`benchmarks/promise_from_logs.py` measures the rate itself, over many more logs."""
    policies = [certified_on(machine, 1000, seed) for seed in range(20)]
    rows = pd.DataFrame(judged(machine, policy) for policy in policies)
    assert rows.fail.sum() <= 1
    assert rows.certified.mean() > 0.5

    def bare(policy):
        settings = tuple(replace(m, cost_bound=m.cost) for m in policy.certificate.settings)
        return replace(policy, certificate=replace(policy.certificate, settings=settings))

    assert sum(judged(machine, bare(policy))["fail"] for policy in policies[:10]) > 4


def test_states_that_the_logs_never_reach_are_not_trusted():
    batch = batch_of(Machine(10, False, True).log(2500, np.random.default_rng(0)))
    assert estimates(batch, [4, ALWAYS])[1].trusted.tolist() == [True, False]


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


def worn(episodes, wear):
    """Action 1 earns 1, less `wear` for each earlier use, which the observation does not show."""
    rng = np.random.default_rng(0)
    action = 1 * (rng.random((episodes, 4)) < 0.4)
    reward = action * (1 - wear * (action.cumsum(axis=1) - 1)) + rng.normal(0, 0.1, action.shape)
    table = one_step(action.ravel(), action.ravel())
    return table.assign(episode=np.arange(action.size) // 4, reward=reward.ravel())


@pytest.mark.parametrize(("wear", "widest"), [(0, 0.02), (0.2, 0.8)])
def test_a_past_that_the_observation_forgets_is_allowed_for(wear, widest):
    """Going by the observation alone, always using it would earn 4 - 2.4 * wear."""
    reward, _ = estimates(batch_of(worn(3000, wear)), [ALWAYS])
    assert reward.mean == pytest.approx(4 - 6 * wear, abs=0.06)
    assert reward.error < widest


def test_the_doubt_counts_customers_and_not_their_episodes():
    table, customer = worn(3000, 0), np.arange(12_000) // 80
    table = table.assign(reward=table.reward + np.sin(customer), customer_id=customer)
    reward, _ = estimates(batch_of(table), [ALWAYS])
    assert reward.error == pytest.approx(4 * (0.5 / 150) ** 0.5, rel=0.15)
