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
from tests.support import play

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


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"max_steps": 20_000}])
def test_instances_that_differ_are_certified_for_their_mean(more):
    made = count()

    def draw():
        return Toll(float(np.random.default_rng(next(made)).random() ** 2))

    bound = richest_bound(draw, {"env.horizon": 1, "env.max_cost": 1, "env.copies": 1} | more)
    assert 1 / 3 <= bound < 0.42


class WearsOut(Toll):
    def step(self, action):
        self.resets += action
        self.toll = 0.1 if self.resets < 1000 else 1
        return super().step(action)


@pytest.mark.parametrize("kind", [Scenarios, WearsOut])
def test_a_change_with_age_is_noticed_though_the_start_is_uniform(kind):
    (simulator := Gym(id=InMemory.of(kind), horizon=1).open()).examine(brief=False)
    assert simulator.remembers


@pytest.mark.slow
def test_no_gain_is_claimed_where_episodes_depend_on_each_other():
    assert str(rl.fit(WearsOut, SMALL | {"env.horizon": 1})).startswith("No gain can be shown")


@pytest.mark.slow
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


class Unseeded(Toll):
    """Without a seed it always picks the dear scenario."""

    def reset(self, *, seed=None, options=None):
        self.toll = 1 if seed is None else 0.1
        return super().reset(seed=seed)


class NeedsASeed(Toll):
    def reset(self, *, seed):
        return super().reset(seed=seed)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "promised"), [(Unseeded, "no"), (NeedsASeed, "exact")])
def test_the_finished_policy_is_played_as_a_user_would(kind, promised):
    policy = rl.fit(kind, SMALL | {"env.horizon": 1, "env.max_cost": 1}).policy
    assert policy.certified(0.2) == promised
    assert any("seeded only once" in each for each in policy.certificate.caveats) == (
        promised == "no"
    )


def test_the_original_is_used_where_a_copy_plays_otherwise():
    class Forgets(gym.Env):
        observation_space, action_space, cut = Toll.observation_space, Toll.action_space, False
        step = Toll.step

        def __deepcopy__(self, memo):
            return Toll()

        def reset(self, *, seed=None, options=None):
            return 0, {}

    for toll, copies in (0.1, True), (0.9, False):
        (env := Forgets()).toll = toll
        assert maker_for(env, [])[1] == copies


@pytest.mark.slow
def test_workers_know_an_id_that_the_caller_registered(monkeypatch):
    monkeypatch.setattr("rl.rollouts.executors.SECONDS_BEFORE_WORKERS", 0)
    spec = gym.envs.registration.EnvSpec("OwnToll-v0", lambda: Toll(0.25), max_episode_steps=1)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    env = Gym(id=InMemory.of(lambda: gym.make("OwnToll-v0")))
    assert set(play(env, 70, workers=2).cost.ravel()) == {0, 0.25}


CAP = {"env.prices": {0: 0, 1: 1}, "risk.limit": 2, "env.horizon": 3, "budgets": [0]}


class Courier(Toll):
    def step(self, action):
        extra = 5 * (self.np_random.random() < self.toll)
        if self.cut and extra:
            raise RuntimeError("a flat tyre")
        return 0, float(action), False, False, {"cost": action * (1 + extra)}


@pytest.mark.slow
def test_a_cap_that_was_seen_passed_is_not_kept_and_holds_no_failure_against_the_policy():
    result = rl.fit(lambda: Courier(0), SMALL | CAP | {"risk.measure": "excess"})
    assert result.frontier[["reward", "status"]].values.tolist() == [[2, "kept"]]
    assert "failed" not in str(result)  # always sending earns 3, and passes the cap
    changed = rl.evaluate(result.policy, lambda: Courier(0.002), {"budgets": [0], "workers": 1})
    assert (changed.cost.item() > 0, changed.status.item()) == (True, "budget not met")


@pytest.mark.slow
def test_a_cap_is_not_certain_where_a_failed_episode_costs_the_most():
    failing = {"env.on_failure": "max_cost", "env.max_cost": 3}
    assert rl.fit(lambda: Courier(0.01, True), SMALL | CAP | failing).policy.certified(0) == "no"


@pytest.mark.slow
def test_no_gain_is_claimed_where_the_observation_is_noise():
    class Noise(Toll):
        observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(20)

        def step(self, action):
            cost = float(self.np_random.random() < 0.1 * (action > 0))
            pay = [0, 1, 0.2][min(action, 2)]
            return int(self.np_random.integers(3)), pay, False, False, {"cost": cost}

    settings = SMALL | {"env.horizon": 4, "env.max_cost": 4, "evaluate.episodes": 1000}
    for seed in range(4):
        assert "The policy" not in str(rl.fit(Noise, settings | {"seed": seed})).splitlines()[0]
