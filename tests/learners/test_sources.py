"""`fit(source, goal)`, with sources that learners wrap or make."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rl
from rl.data.risk import Risk
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.families.constant import ConstantFamily
from rl.families.totals import Levels
from rl.learners.auto import Auto
from rl.learners.exploration.collecting import collect
from rl.learners.exploration.rounds import Collect
from rl.learners.goal import Goal
from rl.learners.incumbent import IncumbentAlone
from rl.learners.limits.simulators import LimitedSimulator
from rl.learners.source import Source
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
