from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from rl.data.context import Context
from rl.envs.tasks.finite import RandomFinite
from rl.envs.tasks.slot_filling import SlotFilling
from rl.errors import InputError
from rl.evidence.calibration.budgets import spanning_budgets
from rl.evidence.calibration.certificate import certificate_of
from rl.evidence.simulator import samples
from rl.evidence.simulator.race import Race
from rl.evidence.simulator.sample_sizes import Allowance
from rl.evidence.simulator.samples import Samples
from rl.ops.coverage import Survey

# Twelve settings whose expected costs are known exactly, on a concave frontier.
TRUE_COST = np.linspace(0.02, 0.6, 12)
TRUE_REWARD = np.sqrt(TRUE_COST)
BINARY = SlotFilling().task
TASKS = {
    "binomial": BINARY,
    "betting": replace(BINARY, all_or_nothing=False),
    "Student's t": replace(BINARY, all_or_nothing=False, max_cost=None),
}


def raced(draw, settings, allowance, task, gamma_c=1.0, asked=None):
    """`draw` gives a setting's rewards and costs, and perhaps its lengths and predicted costs."""

    def play(round_name, setting, n, max_steps):
        rows = np.column_stack(np.broadcast_arrays(*draw(setting, n), 1, np.nan, np.zeros(n)))[
            :, :4
        ]
        rows = rows[rows[:, 2].cumsum() <= max_steps]
        if asked is not None:
            asked.append((round_name, setting, len(rows)))
        return rows

    allowance = Allowance(allowance) if isinstance(allowance, int) else allowance
    played = Samples(play, settings, task, allowance.max_steps, gamma_c=gamma_c)
    chosen = Race(played, allowance, np.array([0, 0, 1]), 0.05, np.zeros(settings, bool)).run()
    return certificate_of(chosen, task, 0.95, Context(gamma_c=gamma_c))


def calibrated(task, seed, cost=TRUE_COST, reward=TRUE_REWARD, episodes=3000, asked=None):
    rng, size = np.random.default_rng(seed), 1 if task.all_or_nothing else 0.999

    def draw(k, n):
        return rng.normal(reward[k], 0.1, n), size * (rng.random(n) < cost[k] / size)

    return raced(draw, len(cost), episodes, task, asked=asked)


def promise_fails(certificate):
    budgets = np.linspace(certificate.smallest_budgets[0], 1, 200)
    budgets = np.append(budgets, [m.cost_bound for m in certificate.settings])
    truth = TRUE_COST[[m.setting for m in certificate.settings]]
    return (certificate.solve(budgets[:, None]).weights @ truth > budgets).any()


@pytest.mark.slow
@pytest.mark.parametrize("method", TASKS)
def test_the_promise_fails_no_more_often_than_the_confidence_allows(method):
    """`benchmarks/promise.py` measures the rate itself, over many more calibrations."""
    certificates = [calibrated(TASKS[method], seed) for seed in range(100)]
    assert certificates[0].method == method
    assert certificates[0].kind == ("approximate" if method == "Student's t" else "exact")
    assert sum(map(promise_fails, certificates)) <= 5


@pytest.mark.slow
def test_a_cheap_setting_that_is_lucky_in_the_pilot_does_not_end_the_dial():
    cost, reward = np.linspace(0, 0.15, 21), 0.5 + 0.14 * np.linspace(0, 1, 21) ** 0.5

    def largest_cost(seed):
        rng = np.random.default_rng(seed)

        def draw(k, n):
            return rng.random(n) < reward[k], rng.random(n) < cost[k], 1, cost[k]

        return max(cost[m.setting] for m in raced(draw, 21, 4000, BINARY).settings)

    assert min(map(largest_cost, range(150))) > 0.05  # by the pilot alone, 0.015


@pytest.mark.slow
def test_the_promise_does_fail_without_the_margin(monkeypatch):
    monkeypatch.setattr(samples, "binomial_bound", lambda costs, *_: costs.mean())
    assert sum(promise_fails(calibrated(BINARY, seed)) for seed in range(100)) > 85


def test_bounds_use_only_fresh_episodes_and_share_the_confidence():
    asked = []
    certificate = calibrated(BINARY, 0, asked=asked)
    last_round = {setting: n for name, setting, n in asked if name == "bound"}
    assert last_round == {m.setting: m.episodes for m in certificate.settings}
    assert 2950 < sum(n for *_, n in asked) <= 3000
    for m in certificate.settings:
        chance = stats.binom.cdf(round(m.cost[0] * m.episodes), m.episodes, m.cost_bound[0])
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
    assert certificate.certified((0,)) == "no"
    assert certificate.draw(np.zeros((3, 1)), np.array([0, 0.5, 0.999])).tolist() == [1, 1, 1]


def test_a_wrong_maximum_voids_the_calibration():
    with pytest.raises(InputError, match=r"above env\.max_cost=0\.5"):
        calibrated(replace(TASKS["betting"], max_cost=(0.5,)), 0)


@pytest.mark.parametrize(("cost", "starts_at_zero"), [([0, 0.5], True), ([0.3, 0.5], False)])
def test_default_budgets_span_the_trade_off(cost, starts_at_zero):
    certificate = calibrated(BINARY, 0, np.array(cost), np.array([0, 1]))
    budgets = spanning_budgets([certificate])
    assert len(budgets) == 11
    assert budgets[0] == 0 if starts_at_zero else certificate.certified(budgets[:1]) == "exact"
    assert certificate.corners[-1].cost_bound[0] <= budgets[-1] < 0.6


def test_without_an_incident_or_a_maximum_nothing_is_certified():
    certificate = calibrated(TASKS["Student's t"], 0, np.zeros(3), np.arange(3))
    assert (certificate.certified((0,)), certificate.certified((5,))) == ("no", "no")
    assert "env.max_cost" in certificate.caveats[0]


@pytest.mark.parametrize("maximum", [None, (20,)])
def test_an_endless_tasks_bound_holds_its_tail(maximum):
    task = replace(TASKS["betting"], horizon=20, continuing=True, max_cost=maximum)
    total = (0.99 ** np.arange(20)).sum()
    certificate = raced(lambda k, n: (total, total), 1, 5000, task, 0.99)
    assert 100 - 1e-6 <= certificate.smallest_budgets[0] < 110
    assert "env.horizon=459" in certificate.caveats[0]


def test_a_cost_that_drifts_from_episode_to_episode_voids_the_certificate():
    def draw(k, n):
        return 1, np.random.default_rng(0).random(n) < np.arange(n) / n

    assert raced(draw, 1, 1000, BINARY).kind == "no"


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_default_budgets_ignore_a_costly_setting_that_earns_no_more(unit):
    costs, rewards = unit * np.array([2, 4, 90]), np.array([1, 5, 5.001])
    certificate = raced(lambda k, n: (rewards[k], costs[k]), 3, 30_000, TASKS["Student's t"])
    budgets = np.array(spanning_budgets([certificate])) / unit
    assert (budgets[0], budgets[-1]) == pytest.approx((2, 4), abs=0.25)


def test_it_stops_early_only_where_more_episodes_would_buy_little():
    def spent(cost):
        asked, allowance = [], Allowance(100_000, spend_all=False)
        calibrated(BINARY, 0, np.array(cost), np.array([1, 2]), allowance, asked)
        return sum(n for *_, n in asked)

    assert spent([0, 1]) < 10_000
    assert spent([0.4, 0.5]) > 99_000


def test_a_clear_loser_is_dropped_after_the_first_round():
    asked = []
    calibrated(BINARY, 0, np.array([0.1, 0.5, 0.5]), np.array([1, 2, -5]), 30_000, asked)
    assert [n for _, setting, n in asked if setting == 2] == [32]


def test_the_fallback_is_the_safest_even_where_a_slightly_riskier_one_earns_far_more():
    cost, reward = np.array([0.1, 0.11, 0.5]), np.array([0, 5, 6])
    for seed in range(20):
        certificate = calibrated(BINARY, seed, cost, reward)
        measured = {m.setting: m.cost[0] for m in certificate.settings}
        assert measured[certificate.fallbacks[0]] <= min(measured.values()) + 0.0025
    assert calibrated(BINARY, 0, cost, reward, 300_000).fallbacks == (0,)


def test_a_few_clean_episodes_do_not_outweigh_a_learner_s_own_warning():
    certificate = raced(lambda k, n: ([1, 2][k], 0, 1, [0, 0.01][k]), 2, 200, TASKS["betting"])
    assert certificate.fallbacks == (0,)


def test_episodes_that_a_cap_on_steps_leaves_unplayed_count_at_the_greatest_cost():
    def draw(k, n):
        return 1, 0, 10 if n > 500 else 1  # the last round's episodes turn out ten times as long

    asked, allowance = [], Allowance(2000, max_steps=10_000)
    (measured,) = raced(draw, 1, allowance, BINARY, asked=asked).settings
    planned = 2000 - sum(n for name, _, n in asked if name != "bound")
    assert measured.episodes < planned
    assert measured.cost_bound[0] > 1 - measured.episodes / planned


def test_a_setting_that_only_looked_safest_gives_way_to_one_that_is():
    def draw(k, n):
        return k, k * (n > 1000) * (np.arange(n) % 5 == 0)  # it shows no cost until the last round

    certificate = raced(draw, 2, 3000, BINARY)
    assert certificate.draw(np.array([[0.1], [0.3], [5]]), np.zeros(3)).tolist() == [0, 1, 1]
    assert [certificate.certified((budget,)) for budget in (0.1, 0.3, 5)] == [
        "no",
        "exact",
        "exact",
    ]


def test_a_fallback_without_a_bound_takes_no_certified_budget_however_much_it_earned():
    def draw(k, n):
        return (1, (n > 1000) * (np.arange(n) % 5 == 0)) if k else (9 * is_last(), 0)

    def is_last():
        return any(name.startswith(("bound", "fallback")) for name, *_ in asked)

    certificate = raced(draw, 2, 3000, BINARY, asked=(asked := []))
    assert [(m.reward, m.trusted) for m in certificate.settings] == [(1, True), (9, False)]
    assert [certificate.certified((budget,)) for budget in (0.3, 0.9, 5)] == ["exact"] * 3


@pytest.mark.parametrize(("dearest", "expected"), [(1, [6, 6, 280]), (50, [53, 53, 280])])
def test_a_safe_setting_allows_for_any_dear_step_and_not_for_a_bold_ones_total(dearest, expected):
    costs = [[0] * 39 + [1], [0, 6] * 20, [200, 280] * 20]

    def play(name, setting, count, steps):
        return np.column_stack([np.zeros(40), costs[setting], np.ones(40), np.zeros(40)])

    task = replace(RandomFinite(0).task, max_cost=None)
    samples = Samples(play, 3, task, dearest_steps=[np.array([dearest])])
    samples.draw("pilot", np.arange(3), np.full(3, 40))
    assert samples.largest_for(np.arange(3)).ravel().tolist() == expected


def test_named_budgets_draw_the_corners_to_just_below_them():
    cost = np.geomspace(1, 300, 41)
    points = np.column_stack([np.log(cost), cost])
    chosen = cost[
        Survey.of(points, named=np.array([[3.0], [6.0]])).covering(5, 0, np.array([0, 40]))
    ]
    assert all(((0.7 * budget < chosen) & (chosen < 1.05 * budget)).any() for budget in (3, 6))
