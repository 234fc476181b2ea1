import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from time import sleep

import numpy as np
import pytest

from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.errors import InputError
from rl.rollouts.players import RandomPlayer, ScriptedPlayer
from rl.rollouts.runner import Runner
from tests.support import play, same_arrays, toy, whole
from tests.toys import Gamble

ENV = toy("Gamble", {"steps": 3}, copies=4)


def global_coin(rows):
    sleep(0.001)  # so that another thread may run
    return np.random.randint(2, size=len(rows))


@pytest.mark.parametrize(
    "pool", [ThreadPoolExecutor, pytest.param(ProcessPoolExecutor, marks=pytest.mark.slow)]
)
def test_any_executor_gives_the_numbers_of_one_process(pool):
    # Plain pickle cannot send a lambda.
    draws_globally = partial(ScriptedPlayer, lambda rows: global_coin(rows))
    with pool(2) as executor:
        for env, strategy in (ENV, RandomPlayer), (toy("Gamble", copies=2), draws_globally):
            expected = play(env, 30, strategy)
            found = play(env, 30, strategy, workers=executor)
            assert 0 < expected.action.mean() < 1
            assert same_arrays(found.columns(), expected.columns())


def test_each_worker_builds_one_simulator_and_keeps_it():
    builders = []

    def make():
        builders.append(threading.current_thread())
        return Gamble()

    with ThreadPoolExecutor(2) as executor:
        with Runner(Gym(id=InMemory.of(make), copies=1), executor) as runner:
            builders.clear()
            players = runner.play(RandomPlayer, 20, 0, lambda _: threading.current_thread())
        assert executor.submit(int).result() == 0  # its owner may go on using it
    assert threading.main_thread() not in players
    assert sorted(map(id, builders)) == sorted(map(id, set(players)))


def test_threads_leave_the_callers_global_generator_as_it_was():
    np.random.seed(5)
    expected = np.random.random()
    with ThreadPoolExecutor(2) as executor, Runner(ENV, executor) as runner:
        np.random.seed(5)
        runner.play(partial(ScriptedPlayer, global_coin), 8, 0, whole)
        assert np.random.random() == expected


def test_an_error_in_a_worker_reaches_the_caller():
    def refuse(batch):
        raise InputError("not this one")

    refusal = pytest.raises(InputError, match="not this one")
    with ThreadPoolExecutor(2) as executor, Runner(ENV, executor) as runner, refusal:
        runner.play(RandomPlayer, 8, 0, refuse)


def test_a_runner_on_an_open_simulator_plays_alike_and_leaves_it_open(monkeypatch):
    simulator = ENV.open()
    simulator.capacity = 4
    monkeypatch.setattr(simulator, "examine", lambda *_: pytest.fail("it was examined"))
    monkeypatch.setattr(simulator, "close", lambda: pytest.fail("it was closed"))
    with Runner.on(simulator) as runner:
        found = runner.play_here(RandomPlayer, 10, 0)
    assert same_arrays(found.columns(), play(ENV, 10).columns())
