"""Simulators that break what a certificate assumes, or that fail now and then."""

import re

import gymnasium as gym
import numpy as np
import pytest

import rl
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.errors import InputError
from rl.rollouts.checks import precision_warnings
from tests import toys
from tests.support import play, toy

SMALL = {"experiment": "smoke", "collect.exploration": "random", "env.max_cost": 1}


def made_by(function, **settings):
    return Gym(InMemory.of(function), **settings)


@pytest.mark.parametrize(
    ("env", "together", "remembers"),
    [
        (toy("Gamble"), 32, False),
        (toy("GlobalDice"), 32, False),
        (toy("OneEngine"), 1, False),
        (toy("Gamble", {"flaw": "unseeded"}), 1, False),
        (toy("Wears"), 1, True),
    ],
)
def test_copies_run_together_only_where_they_are_shown_to_be_independent(env, together, remembers):
    simulator = env.open()
    assert (simulator.capacity, simulator.remembers) == (together, remembers)


@pytest.mark.slow
def test_copies_that_share_an_engine_keep_to_the_budget():
    policy = rl.fit(toys.OneEngine, SMALL | {"budgets": [0.1], "evaluate.episodes": 2}).policy
    seen, actor = np.full((4000, 1), 0.5), policy.start(np.full(4000, 0.1), seed=0)
    assert policy.certified(0.1) == "exact"
    assert 0.05 < 0.1 * sum(actor.act(seen).mean() for _ in range(10)) <= 0.11


def test_an_engine_that_allows_one_instance_is_run_as_one():
    class Licensed(toys.Gamble):
        in_use = False

        def __init__(self):
            assert not Licensed.in_use
            Licensed.in_use = True
            super().__init__()

        def close(self):
            Licensed.in_use = False

    assert play(made_by(Licensed), 5).episodes == 5


@pytest.mark.slow
def test_episodes_that_depend_on_earlier_ones_are_not_certified():
    result = rl.fit(toys.Wears, SMALL | {"budgets": [1], "calibrate.episodes": 200})
    assert result.frontier.certified.tolist() == [result.policy.certified(1)] == ["no"]
    assert "depend on those before them" in repr(result)


@pytest.mark.parametrize("how", ["raises", "reward", "observation", "reset"])
def test_a_failure_is_named_with_its_seed_and_step_and_can_count_at_the_greatest_cost(how):
    with pytest.raises(InputError, match=r"env\.on_failure=max_cost") as error:
        play(toy("Unreliable", {"how": how}), 100)
    place, seed = re.search(r"at (step 2|the reset) of .* seed (\d+)", str(error.value)).groups()
    assert (int(seed) % 5, place == "the reset") == (0, how == "reset")

    batch = play(toy("Unreliable", {"how": how}, max_cost=7, on_failure="max_cost"), 300)
    failed, costs = np.bincount(batch.episode) < 3, batch.totals(batch.cost)
    assert failed.mean() == pytest.approx(0.2, abs=0.07)
    assert costs[failed] == pytest.approx(7)
    assert costs[~failed].max() < 0.31
    assert np.isfinite(batch.next_observation).all()


def test_masks_and_goals_are_found_on_an_inner_wrapper():
    class Inner(gym.Wrapper):
        def action_masks(self):
            return [False, True]

        def compute_reward(self, *_):
            return 0

    batch = play(made_by(lambda: gym.Wrapper(Inner(toys.Gamble()))), 20)
    assert (batch.action.min(), batch.task.has_goals) == (1, True)


@pytest.mark.parametrize("steps", [4, 30])
def test_a_time_limit_among_the_arguments_is_the_horizon(steps):
    batch = play(toy("ToySixValues-v0", {"max_episode_steps": steps}), 1)
    assert (len(batch), batch.task.horizon, batch.ended[-1]) == (steps, steps, True)


def test_actions_have_the_type_of_their_space():
    class Narrow(toys.Lever):
        def __init__(self):
            super().__init__()
            self.action_space = gym.spaces.MultiDiscrete([2, 3], np.int32)

        def step(self, action):
            assert self.action_space.contains(action)
            return super().step(action)

    assert len(set(play(made_by(Narrow), 60).action)) == 6


def test_an_observation_that_float32_blurs_is_named():
    class Clock(toys.Gamble):
        def observe(self):
            return np.array([1.75e9 + 20 * self.t])

    assert "less than 128 apart" in precision_warnings(play(made_by(Clock), 4))[0]
    assert precision_warnings(play(toy("Signal", {"form": "box"}), 9)) == []
