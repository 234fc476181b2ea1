from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from rl.data.summaries import Calibrated
from rl.envs.tasks.slot_filling import SlotFilling
from rl.errors import InputError
from rl.evaluation.budgets import spanning_budgets
from rl.evaluation.certificate import calibration
from rl.evaluation.certificate.calibration import calibrate

# Twelve settings whose expected costs are known exactly, on a concave frontier.
TRUE_COST = np.linspace(0.02, 0.6, 12)
TRUE_REWARD = np.sqrt(TRUE_COST)
BINARY = SlotFilling().task
TASKS = {
    "binomial": BINARY,
    "betting": replace(BINARY, all_or_nothing=False),
    "Student's t": replace(BINARY, all_or_nothing=False, max_cost=None),
}


def calibrated(task, seed, cost=TRUE_COST, reward=TRUE_REWARD, episodes=3000, asked=None):
    rng = np.random.default_rng(seed)

    def play(round_name, setting, n):
        if asked is not None:
            asked.append((round_name, setting, n))
        return np.column_stack([rng.normal(reward[setting], 0.1, n), rng.random(n) < cost[setting]])

    return calibrate(play, [""] * len(cost), episodes, task, confidence=0.95).certificate


def promise_fails(certificate):
    budgets = np.linspace(certificate.smallest_budget, 1, 200)
    budgets = np.append(budgets, [m.cost_bound for m in certificate.settings])
    low, high, p_high = certificate.mixture(budgets)
    return ((1 - p_high) * TRUE_COST[low] + p_high * TRUE_COST[high] > budgets).any()


@pytest.mark.parametrize("method", TASKS)
def test_the_promise_fails_no_more_often_than_the_confidence_allows(method):
    certificates = [calibrated(TASKS[method], seed) for seed in range(500)]
    assert certificates[0].method == method
    assert certificates[0].kind == ("approximate" if method == "Student's t" else "exact")
    assert sum(map(promise_fails, certificates)) <= stats.binom.ppf(0.95, 500, 0.05)


def test_the_promise_does_fail_without_the_margin(monkeypatch):
    monkeypatch.setattr(calibration, "binomial_bound", lambda costs, *_: costs.mean())
    assert sum(promise_fails(calibrated(BINARY, seed)) for seed in range(500)) > 400


def test_bounds_use_only_fresh_episodes_and_share_the_risk():
    asked = []
    certificate = calibrated(BINARY, 0, asked=asked)
    last_round = {setting: n for name, setting, n in asked if name == "bound"}
    assert last_round == {m.setting: m.episodes for m in certificate.settings}
    assert 2950 < sum(n for *_, n in asked) <= 3000
    for m in certificate.settings:
        chance = stats.binom.cdf(round(m.cost * m.episodes), m.episodes, m.cost_bound)
        assert chance == pytest.approx(0.05 / len(last_round))


def test_episodes_go_to_the_settings_on_the_hull():
    cost, reward = np.linspace(0, 0.5, 20), np.zeros(20)
    reward[[0, 19]] = 1, 2
    certificate = calibrated(BINARY, 0, cost, reward)
    assert [m.setting for m in certificate.settings] == [0, 19]
    assert sum(m.episodes for m in certificate.settings) > 0.6 * 3000


def test_below_every_bound_the_best_of_the_safest_is_played():
    cost, reward = np.array([0, 0, 0.05, 0.5]), np.array([0, 1, 2, 3])
    certificate = calibrated(BINARY, 0, cost, reward)
    assert certificate.certified(0) == "no"
    assert certificate.draw(np.zeros(3), np.array([0, 0.5, 0.999])).tolist() == [1, 1, 1]


def test_a_wrong_maximum_voids_the_calibration():
    with pytest.raises(InputError, match=r"above env\.max_cost=0\.5"):
        calibrated(replace(TASKS["betting"], max_cost=0.5), 0)


@pytest.mark.parametrize(("cost", "starts_at_zero"), [([0, 0.5], True), ([0.3, 0.5], False)])
def test_default_budgets_span_the_costs_seen(cost, starts_at_zero):
    certificate = calibrated(BINARY, 0, np.array(cost), np.array([0, 1]))
    budgets = spanning_budgets([certificate], Calibrated(tuple(cost), (0, 1), 0, 0).cost)
    assert len(budgets) == 11
    assert budgets[0] == 0 if starts_at_zero else certificate.certified(budgets[0]) == "exact"
    assert certificate.corners[-1].cost_bound <= budgets[-1] < 0.6


def test_without_an_incident_or_a_maximum_nothing_is_certified():
    certificate = calibrated(TASKS["Student's t"], 0, np.zeros(3), np.arange(3))
    assert (certificate.certified(0), certificate.certified(5)) == ("no", "no")
    assert "env.max_cost" in certificate.caveats[0]


@pytest.mark.parametrize("maximum", [None, 20])
def test_an_endless_tasks_bound_holds_its_tail(maximum):
    task = replace(TASKS["betting"], horizon=20, continuing=True, max_cost=maximum)
    total = (0.99 ** np.arange(20)).sum()
    found = calibrate(lambda _, k, n: np.full((n, 2), total), [""], 5000, task, 0.95, 0.99)
    assert 100 - 1e-6 <= found.certificate.smallest_budget < 110
    assert "env.horizon=459" in found.certificate.caveats[0]


def test_a_cost_that_drifts_from_episode_to_episode_voids_the_certificate():
    def play(_, setting, n):
        return np.column_stack([np.ones(n), np.random.default_rng(0).random(n) < np.arange(n) / n])

    assert calibrate(play, [""], 1000, BINARY, 0.95).certificate.kind == "no"
