"""Policies learned from a CSV alone, and their reported intervals, against the true simulator."""

import argparse
from functools import partial

import numpy as np
import pandas as pd

import rl
from benchmarks.loggers import Clerk, Walker, logged, write_csv
from benchmarks.running import run
from benchmarks.size import LOGS, few, sized
from rl.deploy.policy import Policy, on_dial
from rl.envs.dynamics import Dynamics
from rl.envs.tasks.corridors import Corridors
from rl.envs.tasks.slot_filling import SlotFilling
from rl.planning.locations import RESULTS
from rl.types import Array

# The task, who logged it, how many episodes, and the largest budget.
TASKS = {
    "corridors": (Corridors(), Walker, 5_000, 1.0),
    "slot_filling": (SlotFilling(), Clerk, 20_000, 0.5),
}
TRUE_EPISODES = 40_000


def true_means(env: Dynamics, policy: Policy, budget: float) -> Array:
    """[2, 2]: the mean reward and cost, and their standard errors."""
    # The CSV's columns sort into the simulator's own order, so its rows need no translation.
    episodes = sized(TRUE_EPISODES, 10)
    batch = logged(env, partial(on_dial, policy, (budget,)), episodes, seed=1)
    totals = batch.totals(batch.signals)
    return np.array([totals.mean(axis=0), totals.std(axis=0) / np.sqrt(episodes)])


def judge(task: str, log: int, overrides: list[str]) -> dict[str, float]:
    (env, logger, episodes, largest), name = TASKS[task], f"logs {task} {log}"
    path = RESULTS / "logs" / f"{task}{log}.csv"
    write_csv(path, env, logged(env, logger, sized(episodes, 100), seed=1000 + log))
    budgets = ",".join(f"{budget:g}" for budget in np.linspace(0, largest, 11))
    settings = ["env=logs", f"env.path={path}", "learner=auto", f"budgets=[{budgets}]"]
    rows = run(name, settings + overrides, LOGS)
    policy, best = rl.load_policy(RESULTS / name / rows.policy[0]), env.reference()
    truths = np.array([true_means(env, policy, budget) for budget in rows.budget])
    (reward, cost), (reward_slack, cost_slack) = truths[:, 0].T, 2 * truths[:, 1].T
    rows.assign(true_reward=reward, true_cost=cost).to_csv(RESULTS / name / "truth.csv")
    reward_inside = (rows.reward_low - reward_slack <= reward) & (
        reward <= rows.reward_high + reward_slack
    )
    cost_inside = (rows.cost_low - cost_slack <= cost) & (cost <= rows.cost_high + cost_slack)
    assert best
    return {
        "score": reward.sum() / np.interp(rows.budget, np.ravel(best.cost), best.reward).sum(),
        "overspend": (cost - rows.budget).max(),
        "reward inside": reward_inside.sum(),
        "cost inside": cost_inside.sum(),
        "both inside": (reward_inside & cost_inside).sum(),
        "reward ±": (rows.reward_high - rows.reward).mean(),
        "cost ±": (rows.cost_high - rows.cost).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=few(TASKS))
    parser.add_argument("--logs", type=int, default=sized(5, 1))
    parser.add_argument("--first-log", type=int, default=0, help="develop from 100 up")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    options = parser.parse_args()
    for task in options.tasks:
        logs = range(options.first_log, options.first_log + options.logs)
        table = pd.DataFrame({log: judge(task, log, options.overrides) for log in logs}).T
        table.loc["mean"] = table.mean()
        print(task, table.round(3).to_string(), sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
