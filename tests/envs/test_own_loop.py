"""A certificate is about the user's own environment, and not about a convenient copy."""

import pickle
from itertools import count

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils import EzPickle

import rl
from rl.envs.copying import maker_for
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory

SMALL = {"learner": "table", "workers": 1, "calibrate.episodes": 1500, "evaluate.episodes": 100}
SMALL |= {"collect.episodes": 200, "collect.rounds": 1, "render.episodes": 0}


class Toll(gym.Env, EzPickle):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, toll=0.1, cut=False):
        EzPickle.__init__(self, toll, cut)
        self.toll, self.cut, self.resets = toll, cut, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        truncated = self.cut and self.np_random.random() < 0.5
        return 0, float(action), not self.cut, truncated, {"cost": action * self.toll}


class Scenarios(Toll):
    def reset(self, *, seed=None, options=None):
        self.resets += 1
        self.toll = 0.1 if self.resets < 1000 else 1
        return super().reset(seed=seed)


def richest_bound(source, settings):
    corners = rl.fit(source, SMALL | settings).policy.certificate.corners
    return max(corner.cost_bound[0] for corner in corners)


def test_a_copy_keeps_what_was_changed_after_the_constructor():
    env = gym.wrappers.TimeLimit(Toll(), 5)
    env.unwrapped.toll = 0.9
    maker, is_copy = maker_for(env, [])
    assert is_copy
    assert [each().unwrapped.toll for each in (maker, pickle.loads(pickle.dumps(maker)))] == [
        0.9
    ] * 2


def test_the_original_is_used_where_a_cost_function_reads_it():
    env = Toll()
    maker, is_copy = maker_for(env, [lambda *_: env.toll])
    assert not is_copy
    assert maker().unwrapped is env


@pytest.mark.parametrize("more", [{}, {"max_steps": 20_000}])
def test_instances_that_differ_are_certified_for_their_mean(more):
    made = count()

    def draw():
        return Toll(float(np.random.default_rng(next(made)).random() ** 2))

    bound = richest_bound(draw, {"env.horizon": 1, "env.max_cost": 1, "env.copies": 1} | more)
    assert 1 / 3 <= bound < 0.42


def test_a_list_of_scenarios_is_noticed_though_its_start_is_uniform():
    assert Gym(id=InMemory.of(Scenarios), horizon=1).open().remembers


def test_the_tail_of_an_endless_task_counts_from_where_it_was_cut():
    endless = {"env.continuing": True, "gamma": 0.8, "gamma_c": 0.8, "env.horizon": 40}
    assert richest_bound(lambda: Toll(1.0, cut=True), endless) >= 1 / (1 - 0.8) - 1e-6


def test_a_cost_function_sees_the_action_as_it_was_chosen():
    class Clips(Toll):
        action_space = gym.spaces.Box(0, 1, (1,))

        def step(self, action):
            action *= 0
            return 0, 0.0, True, False, {}

    cost = InMemory.of(lambda observation, action, following, info: float(action[0]))
    simulator = Gym(id=InMemory.of(Clips), horizon=1, cost=cost).open()
    simulator.reset(1, np.random.default_rng(0))
    assert simulator.step(np.ones((1, 1), np.float32)).cost.item() == pytest.approx(1)
