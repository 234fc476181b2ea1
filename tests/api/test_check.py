"""`rl.check` and `brl check` say what a fit would meet."""

import numpy as np
import pandas as pd
import pytest

import rl
from rl.cli import main
from rl.data.findings import Fault
from tests.envs import test_as_shipped
from tests.envs.test_as_shipped import Leaky, Plain

pytestmark = [pytest.mark.slow, pytest.mark.every_trial]

SHORT = {"env.horizon": 4}


def faults(findings):
    return [each.fault for each in findings]


def table(rows=600):
    rng = np.random.default_rng(100)
    action = rng.integers(2, size=rows)
    reward = rng.normal(size=rows) + action
    columns = {"age": rng.normal(size=rows), "action": action, "reward": reward, "cost": action}
    return pd.DataFrame(columns)


def test_a_sound_simulator_is_described_with_its_rule():
    checkup = rl.check(Plain, SHORT | {"rule.function": lambda time: int(time < 3)})
    assert checkup.findings.each == ()
    assert checkup.is_certifiable
    assert checkup.estimate.steps > 1000
    for words in "one of 5 values", "2 to choose from", "0 to 4 an episode", "at a cost of 3":
        assert words in str(checkup)


def test_every_problem_is_listed_and_not_only_the_first():
    settings = SHORT | {"max_steps": 10, "rule.function": lambda time: 1 // 0, "env.max_cost": 1}
    checkup = rl.check(Leaky, settings)
    assert not checkup.is_certifiable
    assert checkup.findings.get(Fault.REMEMBERS).restorable == ("forecast",)
    assert len(checkup.problems) == 4
    for words in "max_steps=10 is too few", "ZeroDivisionError", "above env.max_cost=1":
        assert words in str(checkup)


def test_a_cost_that_was_never_seen_is_only_a_warning():
    checkup = rl.check(Plain, SHORT | {"env.cost": lambda info: 0})
    assert faults(checkup.findings.each) == [Fault.NO_COST_SEEN]
    assert checkup.is_certifiable


def test_a_slow_simulator_is_timed_and_checked_in_half_a_minute_of_its_time(monkeypatch):
    """It runs on a clock of its own, and a whole episode would take five minutes."""
    passed = []

    class Slow(Plain):
        def __init__(self):
            passed.append(2)

        def reset(self, *, seed=None, options=None):
            passed.append(0.1)
            return super().reset(seed=seed)

        def step(self, action):
            passed.append(0.1)
            return 0, *super().step(action)[1:]

    monkeypatch.setattr("rl.planning.trial.perf_counter", lambda: sum(passed))
    monkeypatch.setattr("rl.envs.gym_simulator.perf_counter", lambda: sum(passed))
    checkup = rl.check(Slow, {"env.horizon": 3000, "rule.function": lambda observation: 0})
    assert list(vars(checkup.timings).values()) == pytest.approx([2, 0.1, 0.1])
    assert passed.count(2) == 5
    assert sum(passed) < 33
    assert checkup.is_certifiable
    assert "cut short" in str(checkup)


def test_logs_are_checked_with_their_columns_and_their_rule():
    settings = {"env.episode_key": "none"}
    assert rl.check(table(), settings).findings.each == ()

    leaking = table().assign(spent_after=lambda rows: 3 * rows.reward)
    assert rl.check(leaking, settings).findings.get(Fault.KNOWN_TOO_LATE).attributes == (
        "spent_after",
    )
    assert faults(rl.check(table().assign(cost=0), settings).problems) == [Fault.NO_COST_LOGGED]

    (problem,) = rl.check(table(), settings | {"rule.function": lambda row: row["aeg"]}).problems
    assert "aeg" in problem.error


@pytest.mark.parametrize(
    ("name", "more", "status", "words"),
    [
        ("Leaky", [], 1, "'env.restore=[forecast]'"),
        ("Leaky", ["env.restore=[forecast]"], 0, "repaired: "),
        ("Plain", ["env.cost_key=fine"], 2, "reports no cost"),
    ],
)
def test_the_command_exits_with_what_it_found(name, more, status, words, folder, capsys):
    assert main(["check", f"{test_as_shipped.__file__}:{name}", "env.horizon=4", *more]) == status
    assert words in "".join(capsys.readouterr())
    assert not list(folder.iterdir())
