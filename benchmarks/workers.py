"""How much sooner two workers finish a whole fit than one, on a simulator of 200 steps a second.

Each step burns CPU, so run it on an idle machine. With `--sleep` it sleeps instead, as a simulator
does that waits for another program. The times include starting the workers, and leave out this
process's own imports, which a brief fit has made beforehand.

Networks are trained in this process, which no worker shortens. `mftq` trains for as long however
short the run is, so also see it in a longer one: `--only mftq --step-ms 20`.
"""

import argparse
import logging
from functools import partial
from time import perf_counter, process_time, sleep, thread_time
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

import rl
from benchmarks.size import Settings, few, sized
from rl.api.result import Result
from rl.types import Array

LEARNERS = "rule", "mftq", "mppo", "msac"


class Room(gym.Env[Array, Any]):
    """A room that cools. Warmth is the reward, and the heater's fuel is the cost."""

    def __init__(self, seconds: float, sleeps: bool, is_continuous: bool) -> None:
        self._seconds = seconds
        self._sleeps = sleeps
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = gym.spaces.Box(0, 1, (1,)) if is_continuous else gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, Settings]:
        super().reset(seed=seed)
        self._inside, self._outside = self.np_random.normal(size=2)
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Settings]:
        self._work()
        fuel = float(np.sum(action))
        self._outside += 0.2 * self.np_random.normal()
        self._inside += 0.2 * (self._outside - self._inside) + 0.5 * fuel
        return self._observation(), min(0.0, self._inside - 1), False, False, {"cost": fuel}

    def _observation(self) -> Array:
        return np.array([self._inside, self._outside], np.float32)

    def _work(self) -> None:
        if self._sleeps:
            sleep(self._seconds)
            return
        end = thread_time() + self._seconds
        while thread_time() < end:
            sum(range(1000))


def thermostat(observation: Array, setpoint: float = 1.0) -> int:
    return int(observation[0] < setpoint)


def fitted(learner: str, workers: int, steps: int, seconds: float, sleeps: bool) -> Result:
    horizon = sized(25, 2)
    settings: Settings = {
        "learner": learner,
        "workers": workers,
        "max_steps": steps,
        "env.horizon": horizon,
        "env.max_cost": horizon,
        "budgets": [0.3 * horizon, 0.6 * horizon],
    }
    if learner == "rule":
        settings |= {"rule.function": thermostat, "rule.ranges": {"setpoint": [-2, 2]}}
    return rl.fit(partial(Room, seconds, sleeps, learner == "msac"), settings)


def compared(learner: str, workers: int, steps: int, seconds: float, sleeps: bool) -> Settings:
    fitted(learner, 1, steps // 4, 0, sleeps)
    times = []
    frontiers = []
    for count in 1, workers:
        began = perf_counter()
        cpu_before = process_time()
        frontiers.append(fitted(learner, count, steps, seconds, sleeps).frontier)
        times.append(perf_counter() - began)
    return {
        "learner": learner,
        "one worker, s": times[0],
        f"{workers} workers, s": times[1],
        "ratio": times[0] / times[1],
        "beside the workers, CPU s": process_time() - cpu_before,
        "same numbers": frontiers[0].equals(frontiers[1]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=LEARNERS, default=few(LEARNERS))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=sized(10_000, 1600), help="max_steps")
    parser.add_argument("--step-ms", type=float, default=sized(5, 0))
    parser.add_argument("--sleep", action="store_true", help="steps sleep, and use no CPU")
    given = parser.parse_args()
    logging.getLogger("rl").setLevel(logging.ERROR)
    run = given.workers, given.steps, given.step_ms / 1000, given.sleep
    rows = [compared(learner, *run) for learner in given.only]
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
