"""The timings of a trial, and what is estimated from them."""

from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import pytest

from rl.api.request import run_for
from rl.data.findings import Fault, Finding, Findings
from rl.planning.sizes import estimate_of, resources_for
from rl.planning.trial import sample_of


class Timed(gym.Env):
    """It moves a clock of its own. Its first build imports, and its first step compiles."""

    observation_space = gym.spaces.Discrete(2)
    action_space = gym.spaces.Discrete(2)
    now = 0.0
    builds = 0
    steps = 0

    def __init__(self):
        Timed.now += 2.0 if Timed.builds else 30.0
        Timed.builds += 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        Timed.now += 0.6
        return 0, {}

    def step(self, action):
        Timed.now += 0.01 if Timed.steps else 0.3
        Timed.steps += 1
        return 0, float(action), False, False, {"cost": float(action)}


@pytest.fixture
def timed(monkeypatch):
    for name in "now", "builds", "steps":
        monkeypatch.setattr(Timed, name, 0)
    for module in "rl.planning.trial", "rl.envs.gym_simulator":
        monkeypatch.setattr(f"{module}.perf_counter", lambda: Timed.now)
    run, held = run_for(Timed, {"env.horizon": 10, "learner": "mftq"}, Path("conf"))
    return run, sample_of(held(run.env))


def test_building_resetting_and_stepping_are_timed_apart(timed):
    timings = timed[1].timings
    assert (timings.build, timings.reset, timings.step) == pytest.approx((2.0, 0.6, 0.01))


def test_estimates_count_resets_and_builds(timed):
    run, sample = timed
    estimate = estimate_of(run, sample)
    assert estimate.episodes == estimate.steps / 10
    assert estimate.seconds == pytest.approx(0.7 * estimate.episodes, rel=0.02)
    collecting = resources_for("collect", run, sample)
    assert collecting["seconds"] == pytest.approx(5000 * 0.7 + 32 * 2.0, rel=0.02)

    varies = replace(sample, findings=Findings((Finding(Fault.VARIES),)))
    assert estimate_of(run, varies).seconds == pytest.approx(2.7 * estimate.episodes, rel=0.02)
