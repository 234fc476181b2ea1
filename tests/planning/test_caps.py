"""`max_steps` alone sizes every learner, down to the least cap."""

import gymnasium as gym
import numpy as np
import pytest

import rl
from rl.data.task import Task
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.learners.continuous.msac import Msac
from rl.learners.goal import Goal
from rl.rollouts.allowances import LEAST_EPISODES, SET_ASIDE, steps_for

HORIZON = 12


class Shop(gym.Env):
    """Selling earns the day's price and costs stock. It counts every step of every instance."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)
    steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.price = self.np_random.random()
        return np.float32([self.price]), {}

    def step(self, action):
        Shop.steps += 1
        sold = float(np.mean(action))
        reward = self.price * sold
        self.price = self.np_random.random()
        return np.float32([self.price]), reward, False, False, {"cost": sold}


class Valve(Shop):
    action_space = gym.spaces.Box(0, 1, (1,))


def above(observation, least: float = 0.5):
    return int(observation[0] > least)


def opening(observation, least: float = 0.5):
    return np.float32([observation[0] > least])


def rule(function):
    return {"rule.function": function, "rule.ranges.least": [0.0, 1.0]}


QUICK = {"learner.updates": 40, "collect.learner.updates": 20}
LIMIT = {"risk.limit": 6}
CASES = {
    "auto": (Shop, QUICK | rule(above)),
    "table": (Shop, {"learner": "table", "learner.cells": "auto"}),
    "rule": (Shop, rule(above) | {"learner": "rule"}),
    "mppo under a limit": (Shop, LIMIT | rule(above) | {"learner": "mppo"}),
    "msac": (Valve, {}),
    "residual": (Valve, rule(opening)),
    "dqn": (Shop, {"learner": "dqn", "learner.multipliers": [0, 1]}),
}


@pytest.fixture
def task() -> Task:
    return Gym(InMemory.of(Valve), horizon=HORIZON).open().task


@pytest.mark.slow
@pytest.mark.every_trial
@pytest.mark.parametrize("case", CASES)
def test_the_least_cap_gives_a_policy_and_is_kept(case, monkeypatch):
    monkeypatch.setattr(Shop, "steps", 0)
    env, settings = CASES[case]
    cap = LEAST_EPISODES * HORIZON
    result = rl.fit(env, settings | {"env.horizon": HORIZON, "max_steps": cap, "workers": 1})
    counted = sum(result.simulator_steps.values())
    assert counted <= Shop.steps <= cap
    assert Shop.steps - counted <= cap / 10
    assert result.simulator_steps["training"] >= cap / 5


@pytest.mark.parametrize("episodes", [30, 500, 100_000])
def test_the_stages_share_all_but_the_set_aside(task, episodes):
    cap = episodes * HORIZON
    shared = sum(steps_for(stage, cap, task) for stage in ("training", "calibration", "evaluation"))
    assert shared == pytest.approx((1 - SET_ASIDE) * cap)
    assert shared >= 0.9 * cap


def test_a_cap_lowers_only_the_sizes_that_were_left_alone(task):
    assert Msac().sized(task, Goal(max_steps=10**6)) == Msac()
    goal = Goal(max_steps=2400)
    allowed = goal.allowed_steps(task)
    sized = Msac().sized(task, goal)
    assert 0.85 * allowed < sized.steps < allowed
    assert sized.warmup <= sized.steps / 5
    chosen = Msac(steps=500, warmup=300, evaluations=3).sized(task, goal)
    assert (chosen.steps, chosen.warmup, chosen.evaluations) == (500, 300, 3)
