"""`max_minutes` against the time that a run takes, on simulators that sleep.

    python -m benchmarks.time_limits --minutes 1

Each run is then repeated from the settings that it printed, without the sleep. The last two
columns compare the opening estimate, and each progress line's time left, with what followed.
"""

import argparse
import logging
import re
import time
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd

import rl
from benchmarks.size import few, shrunk
from rl.types import Array

HORIZON = 40
STEP_SECONDS = 0.004


class Steady(gym.Env[Array, Any]):
    """Running the machine earns the hour's price, and wears it. Every step takes as long."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    build_seconds = 0.0
    reset_seconds = 0.0

    def __init__(self, continuous: bool = False, sleeps: bool = True) -> None:
        self.action_space = gym.spaces.Box(0, 1, (1,)) if continuous else gym.spaces.Discrete(4)
        self.most = 1 if continuous else 3
        self.sleeps = sleeps
        self.sleep(self.build_seconds)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds * self.sleeps)

    def step_seconds(self, load: float) -> float:
        return STEP_SECONDS

    def stalls(self, load: float) -> bool:
        return False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, Any]:
        super().reset(seed=seed)
        self.sleep(self.reset_seconds)
        self.price = self.np_random.random()
        return np.array([self.price], np.float32), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, float]]:
        load = float(np.mean(action)) / self.most
        self.sleep(self.step_seconds(load))
        reward = self.price * load
        self.price = self.np_random.random()
        return np.array([self.price], np.float32), reward, self.stalls(load), False, {"cost": load}


class Dear(Steady):
    """Building and resetting take most of its time."""

    build_seconds = 0.5
    reset_seconds = 0.15


class Longer(Steady):
    """An idle machine stalls, so random episodes are short, and each has a slow reset."""

    reset_seconds = 0.03

    def stalls(self, load: float) -> bool:
        return load < 0.2


class Slower(Steady):
    """A step at full load takes five times as long, and good policies often take one."""

    def step_seconds(self, load: float) -> float:
        return STEP_SECONDS * (2.5 if load > 0.9 else 0.5)


def switch(observation: Array, least: float = 0.5) -> int:
    return 3 * int(observation[0] > least)


def valve(observation: Array, least: float = 0.5) -> Array:
    return np.array([0.2 + 0.7 * (observation[0] > least)], np.float32)


class Case(NamedTuple):
    simulator: type[Steady]
    settings: dict[str, Any]


CONTINUOUS = {"env.kwargs.continuous": True}
RANGES = {"rule.ranges.least": [0.0, 1.0]}
CASES = {
    "rule": Case(Slower, {"learner": "rule", "rule.function": switch} | RANGES),
    "auto, with a rule": Case(Steady, {"rule.function": switch} | RANGES),
    "mftq": Case(Longer, {"learner": "mftq"}),
    "mppo, longer": Case(Longer, {"learner": "mppo"}),
    "mppo, slower": Case(Slower, {"learner": "mppo"}),
    "msac": Case(Steady, CONTINUOUS | {"learner": "msac"}),
    "residual": Case(Dear, CONTINUOUS | {"learner": "residual", "rule.function": valve} | RANGES),
    "dqn": Case(Slower, {"learner": "dqn"}),
}


class Forecasts(logging.Handler):
    """It keeps the opening estimate, and how far off each progress line turned out to be."""

    def __init__(self) -> None:
        super().__init__()
        self.steps = np.nan
        self.errors: list[float] = []  # in seconds, of the end of the line's stage
        self._ends: list[float] = []

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if found := re.search(r"about ([\d,]+) simulator steps", text):
            self.steps = float(found[1].replace(",", ""))
        elif hasattr(record, "seconds_left"):
            self._ends.append(record.created + record.seconds_left)
        elif "done in" in text:
            self.errors += [abs(end - record.created) for end in self._ends]
            self._ends = []


def measured(name: str, minutes: float, workers: int, seed: int) -> dict[str, Any]:
    simulator, settings = CASES[name]
    common = {"env.horizon": HORIZON, "budgets": [10, 25], "workers": workers, "seed": seed}
    tiny = {"env.horizon": 4, "max_steps": 1000, "env.kwargs.sleeps": False, "workers": 1}
    settings = shrunk(settings | common, tiny)
    log = logging.getLogger("rl")
    log.setLevel(logging.INFO)
    log.addHandler(forecasts := Forecasts())
    began = time.monotonic()
    try:
        result = rl.fit(simulator, settings | {"max_minutes": minutes})
    finally:
        log.removeHandler(forecasts)
    seconds = time.monotonic() - began

    awake = {"env.kwargs.sleeps": False, "workers": 1}
    repeated = rl.fit(simulator, settings | awake | result.chosen_settings)
    figures = [each.frontier.select_dtypes("number") for each in (result, repeated)]
    steps = sum(result.simulator_steps.values())
    return {
        "case": name,
        "simulator": simulator.__name__,
        "share of the limit": seconds / (60 * minutes),
        "steps": steps,
        "certificate": result.policy.certificate.kind,
        "repeats": figures[0].equals(figures[1]),
        "estimate / steps": forecasts.steps / steps,
        "median error of time left, s": np.median(forecasts.errors or [np.nan]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=few(CASES))
    parser.add_argument("--minutes", type=float, default=1.0)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    rows = [measured(name, given.minutes, given.workers, given.seed) for name in given.only]
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
