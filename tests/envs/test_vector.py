"""A Gymnasium VectorEnv as a source."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

import rl
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from tests.support import play
from tests.toys import Masked

SMALL = {"learner": "table", "calibrate.episodes": 3000, "evaluate.episodes": 400}
SMALL |= {"collect.episodes": 200, "collect.rounds": 1, "env.max_cost": 1, "budgets": [0.25]}


class Countdown(gym.Env):
    """It starts from 1 to 4, and each step costs the number that it leaves."""

    observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.integers(1, 5))
        return self.left, {}

    def step(self, action):
        self.left -= 1
        return self.left, float(action), self.left == 0, False, {"cost": self.left + 1}


class Coins(VectorEnv):
    """Action 1 earns 1, and costs 1 half the time. With `shared`, one coin decides for all."""

    single_observation_space, single_action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, num_envs=16, shared=False, max_episode_steps=None):
        self.num_envs, self.shared = num_envs, shared
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(self.num_envs, int), {}

    def step(self, actions):
        unlucky = self.np_random.random(1 if self.shared else self.num_envs) < 0.5
        over = np.ones(self.num_envs, bool)
        return 0 * actions, 1.0 * actions, over, ~over, {"cost": actions * unlucky}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_no_autoreset_adds_or_hides_a_step(mode):
    make = InMemory.of(lambda: SyncVectorEnv([Countdown] * 8, autoreset_mode=mode))
    batch = play(Gym(make, horizon=4), 100)
    assert set(np.bincount(batch.episode)) == {1, 2, 3, 4}
    assert (batch.next_observation == batch.observation - 1).all()
    assert (batch.cost == batch.observation).all()
    assert (batch.ended == (batch.next_observation[:, 0] == 0)).all()


@pytest.mark.parametrize("where", ["info", "observation"])
def test_idle_copies_keep_to_their_masks_too(where):
    make = InMemory.of(lambda: SyncVectorEnv([lambda: Masked(where)] * 8))
    batch = play(Gym(make, horizon=5), 11)
    assert batch.allowed.sum() == 2 * len(batch) == 110


@pytest.mark.parametrize("shared", [False, True])
def test_copies_that_share_their_luck_play_one_episode_at_a_time(shared):
    simulator = Gym(InMemory.of(Coins), {"shared": shared}, horizon=1).open()
    assert simulator.capacity == (1 if shared else 16)


@pytest.mark.parametrize("way", ["object", "class", "id"])
def test_it_gives_a_certified_dial(way, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Coins-v0", vector_entry_point=Coins, max_episode_steps=1)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    source = {"object": Coins(), "class": Coins, "id": spec.id}[way]
    policy = rl.fit(source, SMALL | {"env.horizon": 1, "workers": 1}).policy
    assert policy.certified(0.25) == "exact"
    assert 0.42 < policy.start(np.full(20_000, 0.25), seed=0).act(np.zeros(20_000)).mean() < 0.5
