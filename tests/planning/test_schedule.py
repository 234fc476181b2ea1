"""`max_minutes`, on a clock that moves only while the simulator sleeps."""

import re
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import rl
from benchmarks.time_limits import RANGES, Dear, Longer, Slower, Steady, switch
from rl.cli import main
from rl.planning.planner import plan_jobs

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.every_trial]

READERS = {
    "monotonic": ["api.fitting", "commands.run", "learners.pacing", "planning.schedule"],
    "perf_counter": ["envs.gym_simulator", "planning.trial"],
}
READERS["monotonic"] += ["api.timed_jobs", "rollouts.metering"]
SLOWED = 10
USUAL = {"env.horizon": 10, "budgets": [3, 6], "workers": 1, "seed": 100}
RULE = {"learner": "rule", "rule.function": switch} | RANGES


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)

    def sleep(self, seconds):
        clock.now += SLOWED * seconds

    monkeypatch.setattr(Steady, "sleep", sleep)
    for name, modules in READERS.items():
        for module in modules:
            monkeypatch.setattr(f"rl.{module}.{name}", lambda: clock.now)
    return clock


@pytest.mark.slow
@pytest.mark.parametrize(
    ("simulator", "settings"),
    [
        (Slower, RULE),
        (Longer, {"learner": "table", "learner.cells": "auto"}),
        (Slower, {"learner": "msac", "env.kwargs.continuous": True}),
        (Steady, {"learner": "q_table", "learner.multipliers": [0, 1]}),
    ],
    ids=["rule", "table", "msac", "q_table"],
)
def test_a_run_uses_its_time_and_its_settings_repeat_it(clock, simulator, settings):
    result = rl.fit(simulator, USUAL | settings | {"max_minutes": 2})
    assert 0.7 * 120 < clock.now <= 120
    chosen = result.chosen_settings
    assert any(key.startswith("allowance.cuts") for key in chosen)
    assert f"max_steps={chosen['max_steps']} " in repr(result)

    repeated = rl.fit(simulator, USUAL | settings | chosen)
    pd.testing.assert_frame_equal(repeated.frontier, result.frontier)
    assert repeated.simulator_steps == result.simulator_steps


@pytest.mark.slow
def test_calibration_keeps_its_time_where_its_safest_setting_has_little_but_resets(clock):
    def stalling(observation, stays: bool = True):
        return 3 * int(stays)

    settings = {"learner": "rule", "rule.function": stalling, "rule.grid.stays": [True, False]}
    settings |= {"env.horizon": 40, "budgets": [1, 40], "max_minutes": 15}
    result = rl.fit(Longer, USUAL | settings)
    assert "allowance.calibration_episodes" in result.chosen_settings
    assert clock.now <= 15 * 60
    repeated = rl.fit(Longer, USUAL | settings | {"max_minutes": None} | result.chosen_settings)
    assert repeated.simulator_steps == result.simulator_steps


@pytest.mark.slow
def test_the_lower_of_two_limits_holds(clock):
    result = rl.fit(Steady, USUAL | RULE | {"max_minutes": 60, "max_steps": 2000})
    assert 1000 < sum(result.simulator_steps.values()) <= 2000


@pytest.mark.slow
def test_too_short_a_limit_is_refused_with_one_that_will_do(clock):
    with pytest.raises(ValueError, match="too short for any run") as refusal:
        rl.fit(Dear, USUAL | RULE | {"max_minutes": 0.5})
    assert clock.now < 15
    least = float(re.search(r"Raise it to ([\d.]+) or more", str(refusal.value))[1])
    clock.now = 0
    result = rl.fit(Dear, USUAL | RULE | {"max_minutes": least})
    assert clock.now <= 60 * least
    assert result.chosen_settings["env.copies"] == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_minutes": 1, "env.horizon": None}, "max_minutes needs env.horizon"),
        ({"max_minutes": 0}, "max_minutes=0 is not allowed"),
        ({"max_minutes": 1, "allowance.training": 500}, "max_minutes chooses its own"),
        ({"allowance.training": 500}, "need max_steps"),
        ({"max_steps": 1000, "allowance.training": 900}, "max_steps leaves them 920"),
        ({"max_steps": 1000, "allowance.calibration": 5}, "allowance.calibration must be"),
    ],
)
def test_limits_that_cannot_be_kept_are_refused(clock, settings, message):
    with pytest.raises(ValueError, match=message):
        rl.fit(Steady, USUAL | settings)


@pytest.mark.slow
def test_the_cache_keeps_what_the_command_line_chose(clock, capsys):
    source = "benchmarks.time_limits:Slower"
    usual = ["env.horizon=10", "budgets=[3,6]", "workers=1", "learner=rule", "seed=100"]
    usual += ["rule.function=benchmarks.time_limits:switch", "rule.ranges.least=[0.0,1.0]"]
    by_id = ["env=gym", f"env.id={source}", *usual]
    timed = ["fit", source, *usual, "max_minutes=2"]
    assert main([*timed, "--dry-run"]) == 2
    assert "cannot know its jobs" in capsys.readouterr().err
    with pytest.raises(ValueError, match="only brl fit"):
        plan_jobs([*by_id, "max_minutes=2"])

    clock.now = 0
    assert main(timed) == 0
    assert 0.6 * 120 < clock.now <= 120
    assert Path("results/default/report.html").exists()
    printed = re.search("replace max_minutes by: (.*)", capsys.readouterr().err)[1]
    assert main(timed) == 0
    assert "Nothing to be done" in capsys.readouterr().err
    repeated = plan_jobs([*by_id, *printed.split()])
    assert [job.stage for job in repeated.jobs.values() if not job.marker.exists()] == ["analyze"]


@pytest.mark.slow
def test_a_short_limit_leaves_time_to_save_an_autoencoder(clock):
    settings = {"learner": "table", "learner.cells": "auto", "collect.exploration": "random"}
    rl.fit(Steady, USUAL | settings | {"max_minutes": 0.5})
    assert 15 < clock.now <= 30 - 6
