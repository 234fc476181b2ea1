"""A run examines its simulator once, within its steps, and uses each instance again."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest

import rl
from rl.data.findings import Fault
from rl.envs.gym import Gym
from rl.envs.reuse import reusing
from rl.envs.user_code import InMemory
from rl.planning.planner import plan_jobs
from tests.support import play, toy


def counted(flaw=None):
    """A class of its own, which notes its instances, the open ones and their steps."""

    class Plant(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

        def __init__(self):
            self.forecast = np.ones(50)
            self.size = np.random.random() if flaw == "varies" else 1
            notes("built")

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.time = 0
            return 0, {}

        def step(self, action):
            notes("step")
            reward = self.size * self.forecast[self.time] + np.random.random()
            if flaw == "leaks":
                self.forecast[self.time] = 0
            self.time += 1
            load = int(self.np_random.integers(4))
            return load, reward, False, False, {"cost": float(action * (load == 3))}

        def close(self):
            notes("closed")

    events = []
    notes = events.append
    return Plant, events


@pytest.mark.slow
def test_a_run_builds_each_copy_once_and_closes_them_all():
    kind, events = counted()
    settings = {"env.horizon": 5, "env.copies": 4, "max_steps": 6000, "workers": 1}
    rl.fit(kind, settings | {"learner": "rule", "rule.function": lambda load: int(load < 2)})
    # Planning, the examination and the audit each need one that is new.
    assert events.count("built") == events.count("closed") == 4 + 3


def test_episodes_are_the_same_on_instances_that_have_played():
    kind, events = counted()
    env = Gym(InMemory.of(kind), horizon=3, copies=9)
    alone = play(env, 20)
    with reusing():
        play(env, 18)
        built = events.count("built")
        again = play(env, 20)
        assert events.count("built") == built
    np.testing.assert_equal(again.columns(), alone.columns())


def test_an_instance_that_remembers_is_not_used_again():
    kind, _ = counted("leaks")
    env = Gym(InMemory.of(kind), horizon=3)
    with reusing():
        assert [play(env, 1).reward.min() >= 1 for _ in range(2)] == [True, True]


@pytest.mark.parametrize("steps", [24, 75, 400])
@pytest.mark.parametrize(
    ("flaw", "faults"),
    [(None, []), ("leaks", [Fault.REMEMBERS, Fault.UNREPEATABLE]), ("varies", [Fault.VARIES])],
)
def test_a_brief_examination_finds_faults_within_its_steps(steps, flaw, faults):
    kind, events = counted(flaw)
    with closing(Gym(InMemory.of(kind), horizon=50, copies=2).open()) as simulator:
        findings = simulator.examine(most_steps=steps)
    assert [finding.fault for finding in findings.each] == faults
    assert events.count("step") <= steps
    assert events.count("built") == events.count("closed") <= 5


@pytest.mark.slow
def test_the_planner_gives_every_job_its_findings(folder, caplog):
    wears = toy("Wears")
    graph = plan_jobs(["env=gym", f"env.id={wears.id}", "env.horizon=10", "max_steps=20000"])
    assert caplog.text.count("depend on those before them") == 1
    for job in list(graph.jobs.values())[:-1]:
        (findings,) = job.findings.values()
        assert findings["each"][0]["fault"] == "remembers"
