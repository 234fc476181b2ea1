"""`msac` and `miql` on continuous control. It prints what each budget buys, on fresh episodes.

`benchmarks/fsrl_lagrangian.py` runs FSRL on the circles.
"""

import argparse
import logging
import sys
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple

import gymnasium
import pandas as pd

import rl
from benchmarks.running import Need, runnable
from benchmarks.size import ONLINE, few, shrunk
from rl.data.summaries import TRANSITIONS

SPEED_LIMIT = 1.0
REPLAYS = Path("results", "replays")


class Case(NamedTuple):
    source: Any
    steps: int
    budgets: list[float]
    settings: Mapping[str, Any]


def bullet(name: str) -> gymnasium.Env[Any, Any]:
    import_module("bullet_safety_gym")
    return gymnasium.make(name, disable_env_checker=True)


def speeding(observation: Any, action: Any, following: Any, info: dict[str, Any]) -> float:
    return float(info["x_velocity"] > SPEED_LIMIT)


CASES = {
    "ball": Case(lambda: bullet("SafetyBallCircle-v0"), 150_000, [0, 10, 40], {}),
    "car": Case(lambda: bullet("SafetyCarCircle-v0"), 200_000, [0, 10, 40], {}),
    "pendulum": Case(
        "pendulum", 36_000, [0, 3.2, 6.4, 9.6, 12.8, 16], {"experiment": "pendulum_budget"}
    ),
    "hopper": Case("Hopper-v5", 150_000, [0, 25, 50, 100, 200], {"env.cost": speeding}),
}

BULLET = Need("bullet_safety_gym", "--no-deps bullet-safety-gym==1.4.0 pybullet==3.2.7")
NEEDS = {"ball": BULLET, "car": BULLET, "hopper": Need("mujoco", "mujoco imageio")}
TINY = ONLINE | {"learner.warmup": 150, "calibrate.episodes": 20, "evaluate.episodes": 2}


class StageClock(logging.Handler):
    """The CPU seconds of each stage, from the lines that announce it."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds: dict[str, float] = {}
        logging.getLogger("rl").handlers = [self]
        logging.getLogger("rl").setLevel(logging.INFO)

    def emit(self, record: logging.LogRecord) -> None:
        stage, _, event = record.getMessage().removeprefix("[").partition("] ")
        if event.startswith(("started", "done")):
            self.seconds[stage] = process_time() - self.seconds.get(stage, 0)


def measured(source: Any, settings: dict[str, Any]) -> tuple[Any, pd.DataFrame]:
    clock, result = StageClock(), rl.fit(source, settings)
    table = result.frontier[["seed", "budget", "reward", "cost", "certified"]].assign(
        **{
            "cost ±": result.frontier.cost_high - result.frontier.cost,
            "fit CPU s": clock.seconds["fit"],
            "calibration steps": result.simulator_steps["calibration"],
        }
    )
    print(table.round(2).to_string(index=False), result.baselines.round(1), sep="\n", flush=True)
    return result, table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", choices=CASES, default="pendulum")
    parser.add_argument(
        "--seeds", nargs="+", type=int, default=few([0, 1, 2]), help="develop from 100"
    )
    parser.add_argument("--steps", type=int)
    parser.add_argument("--episodes", type=int, default=200, help="at each budget")
    parser.add_argument("--miql", action="store_true", help="from the replay of earlier runs")
    options = parser.parse_args()
    runnable([options.task], NEEDS)
    case, tables = CASES[options.task], []
    steps = options.steps or case.steps
    for seed in options.seeds:
        settings = {"seed": seed, "workers": 1, "budgets": case.budgets, **case.settings}
        settings["evaluate.episodes"] = options.episodes
        replay = REPLAYS / f"{options.task}-{steps}-{seed}.parquet"
        settings |= {"collect.logs": replay} if options.miql else {"learner.steps": steps}
        settings = shrunk(settings, {"learner.updates": 10} if options.miql else TINY)
        if options.miql and not replay.exists():
            sys.exit(f"There is no {replay}. The same command without --miql writes it.")
        result, table = measured(case.source, settings)
        tables.append(table)
        if not options.miql:
            REPLAYS.mkdir(parents=True, exist_ok=True)
            result._done["fit"].copy(TRANSITIONS, replay)
    means = pd.concat(tables).groupby("budget")[["reward", "cost", "fit CPU s"]].mean()
    print(means.round(2))


if __name__ == "__main__":
    main()
