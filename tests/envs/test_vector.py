"""A Gymnasium VectorEnv as a source."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers.vector import DictInfoToList, TransformReward

import rl
from rl.data.findings import Fault
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.errors import InputError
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


@pytest.mark.slow
@pytest.mark.parametrize("way", ["object", "class", "id"])
def test_it_gives_a_certified_dial(way, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Coins-v0", vector_entry_point=Coins, max_episode_steps=1)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    source = {"object": Coins(), "class": Coins, "id": spec.id}[way]
    policy = rl.fit(source, SMALL | {"env.horizon": 1, "workers": 1}).policy
    assert policy.certified(0.25) == "exact"
    assert 0.42 < policy.start(np.full(20_000, 0.25), seed=0).act(np.zeros(20_000)).mean() < 0.5


class Till(Countdown):
    """Its cost is False, a whole number or a fraction, and its last action is barred at times."""

    def action_masks(self):
        return np.array([True, self.left % 2 == 0])

    def step(self, action):
        assert self.action_masks()[action]
        *rest, _ = super().step(action)
        return *rest, {"cost": [False, 1, 0.25, np.float32(0.5)][self.left]}


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda: SyncVectorEnv([Till] * 4, autoreset_mode=AutoresetMode.SAME_STEP),
        lambda: DictInfoToList(SyncVectorEnv([Till] * 4, autoreset_mode=AutoresetMode.DISABLED)),
        lambda: AsyncVectorEnv([Till] * 2),
    ],
)
def test_a_batch_has_the_costs_and_masks_of_its_singles_whatever_its_metadata(make):
    env = make()
    env.unwrapped.metadata = {}
    batch = play(Gym(InMemory.of(lambda: env), horizon=4), 40)
    left = batch.next_observation[:, 0].astype(int)
    assert (batch.cost[:, 0] == np.array([0, 1, 0.25, 0.5])[left]).all()
    assert (batch.allowed[:, 1] == left % 2).all()


class Timers(Coins):
    """`Countdown` as a batch of its own, which says nothing of what it does after an end."""

    single_observation_space = gym.spaces.Discrete(5)

    def __init__(self, mode, metadata=None):
        super().__init__()
        self.mode, self.metadata = mode, metadata or {}

    def reset(self, *, seed=None, options=None):
        VectorEnv.reset(self, seed=seed)
        fresh = self.np_random.integers(1, 5, self.num_envs)
        is_partial = options and self.mode == "refuses"
        self.left = np.where(options["reset_mask"], fresh, self.left) if is_partial else fresh
        return self.left, {}

    def step(self, actions):
        assert self.mode != "refuses" or self.left.all()
        last = np.maximum(self.left - 1, 0)
        self.left = np.where(last == 0, 4, last) if self.mode in ("shows", "hides") else last
        infos = {"final_obs": last} if self.mode == "shows" else {}
        return self.left, 1.0 + actions, last == 0, last < 0, infos


def left_over(observation, action, following, info):
    return float(following)


@pytest.mark.parametrize(
    "env", [Timers("refuses"), Timers("shows"), Timers("rests", {"autoreset_mode": "Disabled"})]
)
def test_what_a_batch_does_after_an_end_is_found_by_its_behaviour(env):
    batch = play(Gym(InMemory.of(lambda: env), horizon=4, cost=InMemory.of(left_over)), 40)
    assert (batch.cost == batch.observation - 1).all()
    assert (batch.observation[~batch.last] - 1 == batch.observation[batch.step > 0]).all()


def test_a_batch_that_hides_its_ends_is_refused_only_if_the_cost_needs_them():
    make = InMemory.of(lambda: Timers("hides"))
    with pytest.raises(InputError, match="gives no final observation"):
        Gym(make, horizon=4, cost=InMemory.of(left_over)).open()
    batch = play(Gym(make, horizon=4, cost=InMemory.of(lambda seen, *_: float(seen))), 20)
    assert (batch.cost == batch.observation).all()


def test_one_object_in_every_place_plays_alone_behind_its_wrappers():
    single = Countdown()
    env = TransformReward(SyncVectorEnv([lambda: single] * 4), lambda rewards: 10 * rewards)
    batch = play(Gym(InMemory.of(lambda: env), horizon=4), 30)
    assert (batch.next_observation == batch.observation - 1).all()
    assert (batch.reward == 10 * batch.action).all()
    assert env.unwrapped.envs == [single] * 4


class Road(Coins):
    def step(self, actions):
        *rest, infos = super().step(actions)
        return *rest, {"cost": infos["cost"] * actions.mean()}


class Drawing(Coins):
    """It draws only for the copies that act, so each one's luck moves with the others' actions."""

    def step(self, actions):
        costs = np.zeros(self.num_envs)
        costs[actions == 1] = self.np_random.random(actions.sum())[::-1]
        return *super().step(actions)[:-1], {"cost": costs}


class Silting(Coins):
    def __init__(self):
        super().__init__()
        self.silt = np.zeros(self.num_envs)

    def step(self, actions):
        self.silt += 1e-5 * actions
        return *super().step(actions)[:-1], {"cost": actions * (self.silt > 1)}


class Dusk(Coins):
    """A fifth of the last step's noise is shared."""

    def reset(self, **given):
        self.time = 0
        return super().reset(**given)

    def step(self, actions):
        self.time += 1
        noise = 2 * self.np_random.normal(size=self.num_envs) + self.np_random.normal()
        never = np.zeros(self.num_envs, bool)
        return 0 * actions, 1.0 * actions, never, never, {"cost": noise * (self.time == 30)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "faults"),
    [
        (Road, [Fault.COUPLED]),
        (Drawing, []),
        (Silting, [Fault.REMEMBERS]),
        (lambda: Dusk(200), [Fault.SHARES_LUCK]),
    ],
)
def test_a_batch_is_held_against_what_single_copies_would_do(make, faults):
    findings = Gym(InMemory.of(make), horizon=30).open().examine()
    assert [finding.fault for finding in findings.each] == faults
