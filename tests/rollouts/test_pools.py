"""Workers serve every learner, last for a whole run, and are replaced when they die."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rl
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.rollouts import executors
from rl.rollouts.players import RandomPlayer
from rl.rollouts.runner import Runner
from tests.support import play, same_arrays, toy
from tests.toys import Gamble, Lever

# Threads share this module, and so these lists.
STEPPERS = []
BUILDERS = []

BRIEF = {"env.horizon": 8, "env.max_cost": 8, "max_steps": 2400, "budgets": [4]}
ONLINE = {"learner.steps": 320, "learner.hidden": [4], "learner.evaluations": 1}
LEARNERS = {
    "mftq": {"collect.rounds": 2, "collect.novelty": 1, "learner.updates": 4, "learner.heads": 3},
    "mppo": ONLINE | {"learner.evaluation_episodes": 2},
    "msac": ONLINE | {"learner.warmup": 160, "learner.updates_per_step": 0.05, "learner.heads": 3},
    "rule": {
        "rule.function": lambda seen, level=0.5: int(seen[0] < level),
        "rule.ranges": {"level": [0, 1]},
    },
}


class Noted:
    def __init__(self, **settings):
        super().__init__(steps=8, **settings)
        BUILDERS.append(threading.current_thread())

    def step(self, action):
        STEPPERS.append(threading.current_thread())
        return super().step(action)


class NotedGamble(Noted, Gamble):
    pass


class NotedLever(Noted, Lever):
    def __init__(self):
        super().__init__(continuous=True)


@pytest.mark.slow
@pytest.mark.parametrize("learner", LEARNERS)
def test_a_whole_fit_plays_in_the_workers_and_gives_the_same_numbers(learner):
    env = NotedLever if learner == "msac" else NotedGamble
    settings = BRIEF | LEARNERS[learner] | {"learner": learner}
    expected = rl.fit(env, settings | {"workers": 1})
    STEPPERS.clear()
    BUILDERS.clear()
    with ThreadPoolExecutor(2) as executor:
        found = rl.fit(env, settings | {"workers": executor})
    assert found.frontier.equals(expected.frontier)
    # Only the trial, the examination and the audit play here.
    assert STEPPERS.count(threading.main_thread()) < 160 < 1000 < len(STEPPERS)
    assert len(BUILDERS) - BUILDERS.count(threading.main_thread()) <= 2


class DiesOnce(Gamble):
    def __init__(self, parent, marker):
        super().__init__(steps=3)
        self.parent, self.marker = parent, marker

    def step(self, action):
        is_unlucky = self.np_random.random() < 0.05
        if is_unlucky and os.getpid() != self.parent and not Path(self.marker).exists():
            Path(self.marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)


@pytest.mark.slow
def test_a_killed_process_has_its_episodes_played_again(tmp_path, monkeypatch):
    monkeypatch.setattr(executors, "SECONDS_BEFORE_WORKERS", 0)
    marker = tmp_path / "died"
    env = Gym(InMemory.of(DiesOnce), {"parent": os.getpid(), "marker": str(marker)}, copies=4)
    assert same_arrays(play(env, 40, workers=2).columns(), play(env, 40).columns())
    assert marker.exists()


def test_what_cannot_be_sent_is_played_here_with_a_warning(caplog):
    lock = threading.Lock()

    def make():
        with lock:
            return Gamble()

    with ThreadPoolExecutor(2) as executor, Runner(Gym(InMemory.of(make)), executor) as runner:
        players = runner.play(RandomPlayer, 40, 0, lambda _: threading.current_thread())
    assert set(players) == {threading.main_thread()}
    assert caplog.text.count("cannot be sent") == 1


class Watchful:
    """A strategy that notes whether it was pickled while it was in use."""

    def __init__(self):
        self.is_in_use = False
        self.clashes = []

    def __call__(self, episodes, rng):
        self.is_in_use = True
        time.sleep(0.005)
        self.is_in_use = False
        return RandomPlayer(episodes, rng)

    def __getstate__(self):
        time.sleep(0.003)
        self.clashes.append(self.is_in_use)
        return {}


def test_nothing_is_pickled_while_a_thread_may_be_changing_it():
    strategy = Watchful()
    with ThreadPoolExecutor(1) as executor, Runner(toy("Gamble", copies=1), executor) as runner:
        runner.play(RandomPlayer, 1, 0, len)  # so that the worker has built its simulator
        runner.play(strategy, 10, 0, len)
    assert strategy.clashes == [False] * 10
