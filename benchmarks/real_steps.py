"""The lead over the tuned rule against real steps: ours, and Stable-Baselines3's PPO and DQN.

Ours is `auto` under `max_steps`, which counts every step, and it pays its certificate's margin.
Theirs trains an agent for each of four penalties on the cost, which suit the budgets. Only its
training is counted, and its agents and the constant actions are mixed with no margin.
"""

import argparse
import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from benchmarks.long_episodes import Row, operation
from benchmarks.models import totals
from benchmarks.operations import OPERATIONS, Operation, tuned_rule
from benchmarks.running import mapped
from benchmarks.size import MBPPO, few, sized
from rl.ops.mixture import upper_hull
from rl.types import Array

PENALTIES = {"Battery": (60, 130, 190, 250), "Heating": (0.25, 0.45, 0.9, 2.5)}
OUR_STEPS = 20_000, 40_000, 80_000, 160_000
THEIR_STEPS = 50_000, 100_000, 200_000, 400_000, 800_000  # of all four agents
COPIES = 16  # of the simulator, side by side

ALGORITHMS: dict[str, tuple[Any, dict[str, Any]]] = {
    "PPO": (PPO, {"n_steps": 96, "batch_size": 256, "n_epochs": 10}),
    "DQN": (DQN, {"batch_size": 128, "train_freq": 1, "target_update_interval": 500}),
}
# What `--tune` tries. The first of each was the best with seed 100, and is the one that is used.
TRIED: dict[str, list[dict[str, Any]]] = {
    "PPO": [{"learning_rate": rate} for rate in (3e-3, 3e-4, 1e-3, 1e-2)],
    "DQN": [{"learning_rate": rate} for rate in (1e-3, 1e-4, 3e-3)],
}
TUNING_STEPS = 400_000


def with_clock(model: Operation, observation: Array) -> Array:
    """[episodes, features + 1], since our learners see the time too."""
    return np.column_stack([observation, np.full(len(observation), model.time)]).astype(np.float32)


class Penalised(DummyVecEnv):
    """Copies of a task that step as one, and whose reward has the penalty taken off."""

    def __init__(self, name: str, penalty: float, seed: int) -> None:
        super().__init__([OPERATIONS[name]] * COPIES)
        self.model, self.penalty = OPERATIONS[name].model_type(), penalty
        self.rng = np.random.default_rng(seed)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.reset().shape[1:])

    def reset(self) -> Array:
        return with_clock(self.model, self.model.reset(COPIES, self.rng))

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        observation, reward, cost = self.model.step(self.actions)
        is_over = self.model.time >= self.model.horizon
        seen = self.reset() if is_over else with_clock(self.model, observation)
        infos: list[dict[str, Any]] = [{} for _ in range(COPIES)]
        return seen, reward - self.penalty * cost, np.full(COPIES, is_over), infos


def point(model: Operation, act: Callable[[Array], Array]) -> tuple[float, float]:
    """A policy's mean (cost, reward)."""
    reward, cost = totals(model, lambda seen, _: act(seen), sized(1000, 4), seed=2)
    return cost.mean(), reward.mean()


def trained_points(
    name: str, algorithm: str, changes: Row, penalty: float, steps: Sequence[int], seed: int
) -> list[tuple[float, float]]:
    """One agent's (cost, reward) after each of so many steps."""
    kind, settings = ALGORITHMS[algorithm]
    if kind is DQN:  # it explores for as long as it would in a run of the least steps
        settings = settings | {"exploration_fraction": 0.5 * steps[0] / steps[-1]}
    env = VecNormalize(Penalised(name, penalty, seed))
    agent = kind(
        "MlpPolicy", env, seed=seed, device="cpu", **settings | (changes or TRIED[algorithm][0])
    )
    model = OPERATIONS[name].model_type()
    points: list[tuple[float, float]] = []

    def act(seen: Array) -> Array:
        inputs = env.normalize_obs(with_clock(model, seen))
        return np.asarray(agent.predict(inputs, deterministic=True)[0])

    def measure(*context: Any) -> bool:
        while len(points) < len(steps) and agent.num_timesteps >= steps[len(points)]:
            points.append(point(model, act))
        return True

    agent.learn(steps[-1], ConvertCallback(measure))
    return points


def theirs(name: str, algorithm: str, changes: Row, steps: Sequence[int], seed: int) -> list[Row]:
    model, penalties = OPERATIONS[name].model_type(), PENALTIES[name]
    each = [total // len(penalties) for total in steps]
    agents = [trained_points(name, algorithm, changes, p, each, seed) for p in penalties]
    constant = [
        point(model, lambda seen, action=action: np.full(len(seen), action))  # type: ignore[misc]
        for action in range(model.actions)
    ]
    rule = np.interp(model.budgets, *tuned_rule(model).T)
    rows = []
    for total, reached in zip(steps, zip(*agents, strict=True), strict=True):
        points = np.array([*reached, *constant])
        rewards = np.interp(model.budgets, *points[upper_hull(*points.T)].T)
        lead = float((rewards - rule).mean() / np.ptp(rule))
        rows.append(
            {"learner": f"{algorithm} {changes or ''}".strip(), "steps": total, "lead": lead}
        )
    return rows


def ours(name: str, seed: int) -> Iterator[Row]:
    for steps in few(OUR_STEPS):
        row = operation(name, {"seed": seed, "max_steps": steps}, MBPPO)
        kept = {key: row[key] for key in ("lead", "certified", "overspent")}
        yield {"learner": "auto", "steps": steps} | kept


def measured(name: str, learner: str, seed: int, changes: Row | None = None) -> list[Row]:
    logging.disable()
    steps = sized(THEIR_STEPS if changes is None else (TUNING_STEPS,), (640,))
    if learner == "auto":
        rows = list(ours(name, seed))
    else:
        rows = theirs(name, learner, changes or {}, steps, seed)
    rows = [{"task": name, "seed": seed} | row for row in rows]
    print(*rows, sep="\n", flush=True)
    return rows


def plot(table: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, NullFormatter

    tasks = table.groupby("task")
    figure = Figure((4.5 * len(tasks), 3.4), layout="constrained")
    for (task, rows), axes in zip(
        tasks, figure.subplots(1, len(tasks), squeeze=False)[0], strict=True
    ):
        axes.axhline(0, color="grey", linestyle=":", label="the tuned rule")
        for learner, own in rows.groupby("learner", sort=False):
            mean = own.groupby("steps")["lead"].mean()
            (line,) = axes.plot(mean, label=learner)
            axes.scatter(own["steps"], own["lead"], 12, color=line.get_color())
        axes.set(title=task, xscale="log", xlabel="real steps", ylabel="lead over the tuned rule")
        axes.set_xticks([*OUR_STEPS[::2], *THEIR_STEPS[2::2]])
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_formatter=NullFormatter())
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    learners = "auto", *ALGORITHMS
    parser.add_argument("--tasks", nargs="+", choices=PENALTIES, default=few(PENALTIES))
    parser.add_argument("--learners", nargs="+", choices=learners, default=learners)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="develop from 100")
    parser.add_argument("--tune", action="store_true", help="try other settings of theirs")
    parser.add_argument("--plot", type=Path, default=Path("real_steps.png"))
    given = parser.parse_args()
    cases: list[Any] = list(product(given.tasks, given.learners, given.seeds))
    if given.tune:
        cases = [(*case, changes) for case in cases for changes in TRIED.get(case[1], ())]
    table = pd.DataFrame([row for rows in mapped(measured, cases) for row in rows])
    print(table.pivot_table("lead", ["task", "steps"], "learner").round(3).to_string())
    plot(table, given.plot)


if __name__ == "__main__":
    main()
