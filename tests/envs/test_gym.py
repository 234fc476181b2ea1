import os

import numpy as np
import pytest

from rl.envs.gym import Gym
from rl.envs.tasks.minigrid import MiniGrid
from rl.errors import InputError
from rl.rollouts import executors
from rl.rollouts.checks import check_horizon, check_size, seed_warnings
from tests.support import TOYS, play, same_arrays, toy


@pytest.mark.parametrize(
    ("env", "per_action"),
    [
        (toy("Gamble", {"cost": 3}), 3),
        (toy("SixValues", {"cost": 3}), 3),
        (toy("ToySixValues-v0", {"cost": 3}), 3),
        (toy("Gamble", {"flaw": "missing"}, cost_key="risk"), 1),
        (toy("Gamble", {"flaw": "missing"}, cost=f"{TOYS}:double_action"), 2),
        (toy("Gamble", {"flaw": "missing"}, cost="none"), 0),
        (Gym("tests.toys:Gamble"), 1),
    ],
)
def test_cost_comes_from_wherever_the_user_keeps_it(env, per_action):
    batch = play(env, 20)
    assert batch.action.any()
    np.testing.assert_array_equal(batch.cost[:, 0], per_action * batch.action)


@pytest.mark.parametrize(("horizon", "steps"), [(None, 15), (30, 30), (4, 4)])
def test_the_horizon_overrules_a_registered_limit_and_is_a_true_end(horizon, steps):
    batch = play(toy("ToySixValues-v0", horizon=horizon), 3)
    assert batch.ended.tolist() == ([False] * (steps - 1) + [True]) * 3


def test_an_environments_own_limit_is_the_default_horizon_and_cannot_be_passed():
    kwargs = {"steps": 15, "flaw": "truncates"}
    assert play(toy("Gamble", kwargs), 1).ended[-1]
    with pytest.raises(InputError, match=r"cuts its own episodes after 15.*env\.horizon=15"):
        check_horizon(play(toy("Gamble", kwargs, horizon=30), 3))


def test_a_continuing_task_is_cut_rather_than_ended():
    batch = play(toy("Gamble", {"steps": 100}, horizon=5, continuing=True), 2)
    assert (len(batch), batch.ended.any()) == (10, False)


@pytest.mark.slow
def test_an_endless_episode_is_stopped():
    with pytest.raises(InputError, match=r"without ending. Set env\.horizon"):
        play(toy("Gamble", {"steps": 10**9}), 1)


@pytest.mark.parametrize("where", ["info", "observation", "method"])
def test_random_play_keeps_to_the_mask(where):
    batch = play(toy("Masked", {"where": where}, horizon=5), 40)
    assert (batch.allowed.sum(axis=1) == 2).all()
    assert batch.allowed[np.arange(len(batch)), batch.action].all()


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (toy("Gamble", {"flaw": "missing"}), r"no cost.*its keys: \['risk'\].*env.cost=none"),
        (toy("Gamble", {"flaw": "nan"}), "cost at step 1 is NaN"),
        (toy("Gamble", {"reward": np.inf}), "reward at step 1"),
        (toy("Gamble", {"flaw": "unbounded"}), "bound"),
        (toy("Gamble", {"flaw": "raises"}), r"RuntimeError: the valve is stuck \(.*toys.py, line"),
        (toy("Gamble", {"stepz": 1}), "unexpected keyword argument 'stepz'"),
        (toy("Gambel"), "defines no 'Gambel'. Did you mean Gamble"),
        (toy("Signal", {"form": "text"}), "env.features"),
        (Gym("CartPol-v1"), "Did you mean CartPole-v1"),
        (Gym("nowhere.py:Env"), "no file .*nowhere.py"),
        (Gym("env.py"), "names a file but no class"),
        (Gym("no_such_module:Env"), "No module named 'no_such_module'"),
    ],
)
def test_a_flaw_is_named(env, words):
    with pytest.raises(InputError, match=words):
        play(env, 4)


def test_an_ignored_seed_is_noticed():
    assert not seed_warnings(toy("Gamble").open())
    assert seed_warnings(toy("Gamble", {"flaw": "unseeded"}).open())


def test_data_that_cannot_fit_in_memory_is_refused():
    with pytest.raises(InputError, match=r"would take about .* GB"):
        check_size(play(toy("Gamble"), 4), 10**13)


@pytest.mark.slow
def test_workers_give_the_same_episodes(monkeypatch):
    monkeypatch.setattr(executors, "SECONDS_BEFORE_WORKERS", 0)
    env = toy("Gamble", {"steps": 3}, copies=4)
    assert same_arrays(play(env, 30, workers=2).columns(), play(env, 30).columns())


@pytest.mark.slow
def test_a_dead_worker_fails_clearly(monkeypatch):
    monkeypatch.setattr(executors, "SECONDS_BEFORE_WORKERS", 0)
    monkeypatch.setenv("TEST_MAIN_PROCESS", str(os.getpid()))
    with pytest.raises(InputError, match="worker process died"):
        play(toy("Gamble", {"flaw": "dies"}), 40, workers=2)


def test_a_vector_reward_is_split_as_the_setting_says():
    batch = play(toy("Objectives", reward_parts=("reward", "-cost", "-reward", "none")), 5)
    assert batch.action.any()
    np.testing.assert_array_equal(batch.reward, 5 * batch.action - 1)
    np.testing.assert_array_equal(batch.cost[:, 0], 2 * batch.action)
    with pytest.raises(InputError, match=r"env\.reward_parts=\[reward,-cost\]"):
        play(toy("Objectives"), 1)
    with pytest.raises(InputError, match="has 2 entries"):
        play(toy("Objectives", reward_parts=("reward", "cost")), 1)


def test_lava_costs_one_and_ends_the_episode():
    batch = play(MiniGrid("MiniGrid-LavaGapS5-v0", horizon=30, cost="lava"), 10)
    burnt = batch.ended & (batch.step < 29) & (batch.reward == 0)
    assert burnt.any()
    np.testing.assert_array_equal(batch.cost[batch.step < 29, 0], burnt[batch.step < 29])
