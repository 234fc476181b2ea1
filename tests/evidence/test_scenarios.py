"""Bounds, figures and reports where the user lists scenarios."""

from collections import Counter

import gymnasium
import numpy as np
import pandas as pd
import pytest

import rl
from benchmarks.scenario_promises import POPULATIONS, Case, trial
from rl.envs.scenarios import Scenarios
from rl.evidence.assumptions import drifts
from rl.evidence.bounds import scenario_bound
from rl.evidence.simulator.units import Units
from rl.reporting.tables.frontier import across_seeds

NASTY = "<script>alert(1)</script>\x1b[31m"
FRAILTIES = 4.0, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.3
PATIENTS = [{"name": NASTY if each == 4 else "", "frailty": each} for each in FRAILTIES]


class Ward(gymnasium.Env):
    """A treatment earns the need for it, and costs the patient's frailty."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, name, frailty):
        self.frailty = frailty

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.need = np.float32([self.np_random.random()])
        return self.need, {}

    def step(self, action):
        return self.need, action * self.need.item(), True, False, {"cost": action * self.frailty}


def treat(observation, above: float = 0.5):
    return int(observation[0] > above)


def always(observation):
    return 1


SETTINGS = {
    "env.horizon": 1,
    "env.scenarios": PATIENTS,
    "learner": "rule",
    "rule.function": treat,
    "rule.grid.above": [0.0, 0.5, 0.9],
    "budgets": [1, 20],
    "calibrate.episodes": 300,
    "evaluate.episodes": 60,
    "workers": 1,
}


def listed(count, **settings):
    return Scenarios([{"site": each} for each in range(count)], [{}], **settings)


def held_out_frailties(seed):
    scenarios = Scenarios(PATIENTS, [{}], split_seed=seed).for_evidence(0, range(5))
    return np.array(FRAILTIES)[scenarios]


def test_a_scenario_bound_adds_one_scenario_at_twice_the_worst():
    # The values 1, 1, 1 and 5 have a mean of 2 and an error of 1, and t with 3 degrees is 2.353.
    assert scenario_bound(np.ones(3), 2.5, 0.05) == pytest.approx(4.353, abs=1e-3)
    assert scenario_bound(np.array([-3.0, -2, -1]), -1, 0.05) > -1


def test_scenarios_that_trained_count_in_no_mean_but_may_be_the_worst():
    units = Units(listed(10, split_seed=0), seed=3)
    trained = units.listed.for_training(0, range(5))
    scenarios = units.scenarios(33)
    costs = scenarios + 100.0 * np.isin(scenarios, trained)
    assert set(units.means(costs)) == set(range(10)) - set(trained)
    assert units.spread(costs).max() == 100 + trained.max()


def test_a_whole_list_goes_round_unless_the_bound_is_exact():
    world = listed(4, is_world=True)
    assert set(Counter(Units(world).scenarios(400)).values()) == {100}
    drawn = Counter(Units(world, is_exact=True).scenarios(400)).values()
    assert 70 < min(drawn) < max(drawn) < 130


def test_differences_between_scenarios_are_no_drift():
    units = Units(listed(10, split_seed=0))
    trained = np.isin(units.scenarios(50), units.listed.for_training(0, range(5)))
    costs = 10.0 * trained + np.random.default_rng(0).random(50)
    assert drifts(costs)
    assert not drifts(units.noise(costs))
    assert drifts(units.noise(costs + np.arange(50)))


@pytest.mark.slow
def test_counting_scenarios_keeps_the_promise_that_counting_episodes_breaks():
    case = Case(POPULATIONS["skewed"], episodes=400)
    right, wrong = (
        pd.DataFrame([trial(each, seed) for seed in range(100, 125)]).mean()
        for each in (case, case._replace(as_world=True))
    )
    assert right.fails <= 0.04 < 0.2 < wrong.fails
    assert max(right.cost, right.reward, right.gain) <= 0.12
    assert min(wrong.cost, wrong.reward, wrong.gain) > 0.2
    assert right.certified > 0.5


@pytest.mark.slow
def test_a_sample_is_judged_on_its_held_out_half_and_shows_its_worst(folder):
    seed = next(seed for seed in range(100, 120) if 4 not in held_out_frailties(seed))
    result = rl.fit(Ward, SETTINGS | {"seed": seed})
    row = result.frontier.iloc[-1]
    assert row.scenarios == 5
    assert row.cost == pytest.approx(held_out_frailties(seed).mean())
    assert row.cost_high > np.mean(FRAILTIES)
    boldest = max(result.policy.certificate.settings, key=lambda m: m.cost)
    assert boldest.cost_bound[0] > 4  # the frail patient trained, and still widens it
    worst = result.worst_scenarios.query("budget == 20").iloc[0]
    assert (worst.cost, worst.held_out) == (4, False)
    assert "<script>alert(1)</script>?[31m" in repr(result)

    two_seeds = across_seeds(pd.concat([result.frontier, result.frontier.assign(seed=0)]))
    assert two_seeds.cost_high.iloc[-1] == pytest.approx(row.cost_high)

    saved = result.save(folder / "results")
    for page in (saved / "report.html").read_text(), result._repr_html_():
        assert "&lt;script&gt;alert(1)" in page
        assert "<script>alert" not in page
    assert worst.scenario in set(pd.read_csv(saved / "scenarios.csv").scenario)

    policy = rl.load_policy(saved / row.policy, rule=treat)
    settings = {"env.scenarios": PATIENTS, "budgets": [20], "evaluate.episodes": 60}
    again = rl.evaluate(policy, Ward, settings).iloc[0]
    assert (again.scenarios, again.cost) == (5, pytest.approx(row.cost))
    others = rl.evaluate(policy, Ward, settings | {"env.scenarios": PATIENTS[:6]}).iloc[0]
    assert (others.scenarios, others.cost) == (6, pytest.approx(np.mean(FRAILTIES[:6])))


@pytest.mark.slow
def test_a_whole_list_counts_episodes():
    settings = {"env.horizon": 1, "env.scenarios": PATIENTS, "env.all_scenarios": True}
    row = rl.evaluate(always, Ward, settings | {"evaluate.episodes": 200}).iloc[0]
    assert row.cost == pytest.approx(np.mean(FRAILTIES))
    assert row.cost < row.budget < 1.3 * row.cost
    assert row.certified == "approximate"


@pytest.mark.slow
def test_an_exact_bound_names_its_floor():
    certificate = rl.fit(Ward, SETTINGS | {"env.max_cost": 10}).policy.certificate
    assert (certificate.kind, certificate.method) == ("exact", "betting over scenarios")
    assert min(m.cost_bound[0] for m in certificate.settings) > 10 * (1 - 0.05 ** (1 / 5))
    assert "With 5 independent scenarios, no exact bound" in certificate.caveats[0]


@pytest.mark.slow
def test_too_few_scenarios_certify_nothing_and_say_what_to_do():
    result = rl.fit(Ward, SETTINGS | {"env.scenarios": PATIENTS[:4]})
    assert set(result.frontier.certified) == {"no"}
    assert result.verdict.standing == "cannot tell"
    assert "env.all_scenarios=true" in result.verdict.text
