"""`fit(source, goal)`, with sources that learners wrap or make."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rl
from rl.data.risk import Risk
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.envs.wrappers import SimulatorWrapper
from rl.families.constant import ConstantFamily
from rl.families.totals import Levels
from rl.lab.agents.q_table import QTable
from rl.learners.auto import Auto
from rl.learners.base import BatchLearner, Fit, Learner
from rl.learners.contract import check_learner_class, checked_fit
from rl.learners.exploration.collecting import collect
from rl.learners.exploration.rounds import Collect
from rl.learners.fitted.bftq import Bftq
from rl.learners.goal import Goal
from rl.learners.incumbent import IncumbentAlone
from rl.learners.limits.simulators import LimitedSimulator
from rl.learners.pooling import pooled
from rl.learners.source import Source
from rl.learners.table import Table
from rl.rollouts.players import at_random
from tests.support import setting_means, toy

OUTSIDE = Path(__file__).parent / "outside" / "fees.py"
AT_RANDOM = partial(collect, Collect(200, "random"), None)


class Menu(gym.Env):
    """In each of 3 steps, actions 0, 1 and 2 earn that much. The last two cost 1."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(3)
    steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        Menu.steps += 1
        return 0, float(action), False, False, {"cost": float(action > 0)}


def with_fee(fee, inner, **more):
    settings = {"learner": f"{OUTSIDE}:WithFee", "learner.inner": inner, "learner.action": 2}
    settings |= {"learner.fee": fee, "env.horizon": 3, "env.max_cost": 3, "workers": 1}
    settings |= {"collect.episodes": 100, "collect.exploration": "random", "budgets": [3]}
    settings |= {"calibrate.episodes": 400, "evaluate.episodes": 20}
    return rl.fit(Menu, settings | more)


@pytest.mark.parametrize(("fee", "reward"), [(0, 6), (1.8, 3)])
def test_a_learner_in_one_short_file_trains_another_in_its_wrapper(fee, reward):
    assert len(OUTSIDE.read_text().splitlines()) < 150
    result = with_fee(fee, "table")
    (row,) = result.frontier.itertuples()
    # The fee decides what it learns, and the evidence is of the simulator without it.
    assert (row.reward, row.cost, row.certified) == (reward, 3, "exact")


@pytest.mark.slow
def test_the_other_learner_may_interact_and_its_steps_count():
    Menu.steps = 0
    result = with_fee(1.8, "mppo")
    assert result.frontier.reward.tolist() == [3]
    assert result.simulator_steps["training"] > 4000
    assert sum(result.simulator_steps.values()) <= Menu.steps


def test_it_is_put_under_a_limit_without_knowing_of_it():
    result = with_fee(1.8, "table", **{"risk.limit": 2, "budgets": [0.05], "collect.episodes": 400})
    (row,) = result.frontier.itertuples()
    assert row.cost <= 0.05
    assert row.reward == pytest.approx(2, abs=0.1)


def test_only_the_steps_of_the_real_simulator_count():
    source = Source(Gym(InMemory.of(Menu), horizon=3), explore=AT_RANDOM)
    source.play(at_random(source.task.actions), 10, seed=0)
    model = source.modelled(Gym(InMemory.of(Menu), horizon=3))
    family = Auto().fit(model, Goal()).family
    assert setting_means(source.env, family, 2)[:, 0].max() == 6
    assert source.experience(family, Goal()).collected.steps == 30
    assert model.experience(family, Goal()).collected.steps == 600


def test_a_batch_is_explored_once_and_a_wrapped_one_never_reaches_the_report():
    def doubled(simulator):
        step = simulator.step
        simulator.step = lambda actions: (after := step(actions))._replace(cost=2 * after.cost)
        return simulator

    source = Source(toy("Lever", horizon=1), explore=AT_RANDOM)
    wrapped = source.wrapped(doubled)
    assert wrapped.batch(Goal()) is wrapped.batch(Goal())
    assert wrapped.batch(Goal()).cost.max() == 2
    always = ConstantFamily(source.task, np.array([1]))
    batch, collected = source.experience(always, Goal(max_steps=10**6))
    assert (collected.worst_cost, collected.steps) == ((1,), 200 + len(batch))


@pytest.mark.parametrize(("measure", "costs"), [("chance", [0, 1, 0]), ("excess", [0, 0.5, 0])])
def test_a_limited_simulator_shows_the_total_and_takes_over_past_the_limit(measure, costs):
    inner = Gym(InMemory.of(Menu), horizon=3).open()
    levels = Levels.of(Risk(1.5, measure), np.ones(1))
    simulator = LimitedSimulator(levels, ConstantFamily(inner.task, np.array([0])), inner)
    rows, _ = simulator.reset(1, np.random.default_rng(0))
    steps = [simulator.step(np.array([2])) for _ in range(3)]
    assert [step.cost.item() for step in steps] == costs
    assert [step.reward.item() for step in steps] == [2, 2, 0]
    shown = [rows[0, 0], *(step.observation[0, 0] for step in steps)]
    assert shown == pytest.approx([1, (1 / 3) ** 0.5, -1, -1])


def test_the_incumbent_alone_is_the_goals():
    source = Source(toy("Lever", horizon=1))
    incumbent = ConstantFamily(source.task, np.array([1]))
    assert IncumbentAlone().fit(source, replace(Goal(), incumbent=incumbent)).family is incumbent
    with pytest.raises(ValueError, match="there is none"):
        IncumbentAlone().fit(source, Goal())


def capped_menu():
    goal = Goal(max_steps=8000)
    explore = partial(collect, Collect(exploration="random"), None)
    source = Source(Gym(InMemory.of(Menu), horizon=3), explore=explore)
    source.usage.goal = goal
    return source, goal


def test_fits_on_one_source_share_its_allowance():
    source, goal = capped_menu()
    allowed = source.steps_left()
    Table().fit(source, goal.for_part("first", 0.25))
    assert source.usage.steps == pytest.approx(allowed / 4, abs=3)
    with pytest.raises(ValueError, match="max_steps leaves"):
        QTable(steps=int(allowed * 0.9), evaluations=1).fit(source, goal)
    with pytest.raises(ValueError, match="max_steps leaves"):
        source.play(at_random(source.task.actions), int(allowed / 3), seed=0)
    Table().fit(source.wrapped(SimulatorWrapper), goal)
    assert source.usage.steps == pytest.approx(allowed - 1.5, abs=1.5)
    with pytest.raises(ValueError, match="Give each fit its share"):
        Table().fit(source.wrapped(SimulatorWrapper), goal)
    assert len(source.modelled(source.env).batch(goal)) == 3 * Collect.episodes


def test_a_limit_leaves_a_wrapping_learner_some_of_the_cap():
    Menu.steps = 0
    settings = {"learner": f"{OUTSIDE}:WithFee", "env.horizon": 3, "risk.limit": 2, "workers": 1}
    result = rl.fit(Menu, settings | {"max_steps": 6000, "collect.exploration": "random"})
    allowed = Goal(max_steps=6000).allowed_steps(result.policy.family.task)
    assert result.simulator_steps["training"] == pytest.approx(allowed, abs=3)
    assert Menu.steps <= 6000
    assert result.frontier.budget.between(0, 1).all()


def test_an_agent_for_each_multiplier_trains_inside_another_learner():
    source = Source(Gym(InMemory.of(Menu), horizon=3))
    family = QTable(steps=600, multipliers=(0, 5), evaluations=1).fit(source, Goal()).family
    assert setting_means(source.env, family, 2).tolist() == [[6, 3], [0, 0]]


def test_a_pool_of_pools_keeps_every_member_and_refuses_a_moving_knob():
    source = Source(Gym(InMemory.of(Menu), horizon=3), explore=AT_RANDOM)
    fit = Auto().fit(source, Goal())
    assert len(pooled({"a": fit, "b": fit}).family.knobs) == 2 * len(fit.family.knobs)
    moving = Bftq(updates=20, heads=3, weight_decay=0.1).fit(source, Goal())
    with pytest.raises(ValueError, match="changes its knob"):
        pooled({"a": fit, "b": moving})


def test_a_wrapper_that_changes_the_observations_is_refused_at_once():
    class Wide(SimulatorWrapper):
        def reset(self, episodes, rng):
            rows, allowed = self.inner.reset(episodes, rng)
            return np.hstack([rows, rows]), allowed

    with pytest.raises(ValueError, match="changes the observations"):
        Source(toy("Gamble")).wrapped(Wide)
    with pytest.raises(ValueError, match="table does not take continuous"):
        Table().fit(Source(toy("Lever", {"continuous": True})), Goal())


def learner_with(base=Learner, **members):
    return type("Mine", (base,), members)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (dict, "is no learner"),
        (learner_with(), "needs the method fit"),
        (learner_with(BatchLearner, fit=lambda self, problem: None), "name the method fit_batch"),
        (learner_with(fit=lambda s, source, goal: 0, __annotations__={"k": int}), "@dataclass"),
    ],
)
def test_a_class_that_breaks_the_contract_is_told_how(kind, message):
    with pytest.raises(ValueError, match=message):
        check_learner_class(kind)


def test_a_learners_own_faults_are_reported_as_its_own():
    source = Source(toy("Gamble"))
    family = ConstantFamily(source.task, np.array([1]))

    def fitted(work):
        kind = dataclass(frozen=True)(learner_with(fit=lambda self, source, goal: work()))
        return checked_fit(kind(), source, Goal())

    assert fitted(lambda: family) == Fit(family)
    with pytest.raises(ValueError, match="must return a Family"):
        fitted(lambda: None)
    with pytest.raises(ValueError, match=r"Mine raised KeyError.*test_sources\.py, line"):
        fitted(lambda: {}["oops"])
