"""Fit on many logs of each kind with default settings, and judge every printed figure by the truth.

The budgets are half of the logging policy's cost, that cost, and half as much again. The truth is
measured on many episodes, so a figure counts as false only beyond two of its standard errors.
"""

import argparse
import logging
import time
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import rl
from benchmarks.log_kinds import customers, plants
from benchmarks.log_kinds.world import World
from benchmarks.size import LOGS, few, sized
from rl.types import Array

KINDS: dict[str, type[World]] = {
    kind.__name__: kind
    for module in (customers, plants)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, World) and kind is not World
}
SHARES = (0.5, 1.0, 1.5)  # of the logging policy's cost
TRUE_STEPS = 600_000  # for each budget, within the next range of episodes
TRUE_EPISODES = (3000, 40_000)
TRUE_SEED = 1_000_000
TINY_EPISODES = 24


def true_totals(world: World, policy: Any = None, budget: float = 0) -> tuple[Array, Array]:
    """The mean reward and cost of a policy or else of the logs' own, and their standard errors."""
    episodes = sized(int(np.clip(TRUE_STEPS / world.horizon, *TRUE_EPISODES)), 20)
    act = policy and policy.start(np.full(episodes, budget), seed=1).act
    totals = world.totals(act, episodes, TRUE_SEED)
    return totals.mean(axis=0), totals.std(axis=0) / np.sqrt(episodes)


def judged(name: str, seed: int) -> pd.DataFrame:
    """A row for each budget."""
    world = KINDS[name]()
    logger, _ = true_totals(world)
    log = world.log(sized(world.episodes, TINY_EPISODES), seed)
    budgets = [float(f"{share * logger[1]:.3g}") for share in SHARES]
    started = time.process_time()
    result = rl.fit(log, {"seed": seed, "budgets": budgets, **world.settings} | sized({}, LOGS))
    seconds = time.process_time() - started
    assert result.verdict
    rows = result.frontier.filter(regex="^(budget|certified|(reward|cost)(_low|_high)?)$")
    truths = [true_totals(world, result.policy, budget) for budget in budgets]
    mean, error = map(np.array, zip(*truths, strict=True))
    rows = rows.assign(kind=name, seed=seed, standing=result.verdict.standing, seconds=seconds)
    for i, signal in enumerate(("reward", "cost")):
        beyond = np.maximum(rows[f"{signal}_low"] - mean[:, i], mean[:, i] - rows[f"{signal}_high"])
        misses = (beyond > 2 * error[:, i] + 1e-9).where(beyond.notna())
        rows = rows.assign(**{f"true_{signal}": mean[:, i], f"{signal}_misses": 1.0 * misses})
    is_over = mean[:, 1] > rows.budget + 2 * error[:, 1] + 1e-9
    # The dial is a mixture, so between two budgets its reward is at least that of the chord.
    gain = np.interp(logger[1], mean[:, 1], mean[:, 0]) - logger[0]
    return rows.assign(
        false_certificate=is_over & (rows.certified != "no"),
        gain=gain,
        false_gain=(result.verdict.standing == "better") & (gain < -2 * error[1, 0]),
        winners=[" ".join(result.policy.certificate.winners((budget,))) for budget in budgets],
    )


def summary(rows: pd.DataFrame) -> pd.Series:
    """Intervals count by the budget, and the rest by the log."""
    logs = rows.groupby(["kind", "seed"])
    has_no_figure = logs.reward.count() == 0
    return pd.Series(
        {
            "logs": logs.ngroups,
            "reward misses": rows.reward_misses.mean(),
            "cost misses": rows.cost_misses.mean(),
            "false certificate": logs.false_certificate.any().mean(),
            "false gain": logs.false_gain.any().mean(),
            "cannot tell": ((logs.standing.first() == "cannot tell") | has_no_figure).mean(),
            "better": (logs.standing.first() == "better").mean(),
            "figures": rows.reward.notna().mean(),
            "certified": (rows.certified != "no").mean(),
            "gain": logs.gain.first().mean(),
            "CPU s": logs.seconds.first().mean(),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=few(KINDS))
    parser.add_argument("--logs", type=int, default=sized(13, 1), help="of each kind")
    parser.add_argument("--first-log", type=int, default=0, help="develop from 100 up")
    parser.add_argument("--folder", type=Path, help="keeps each log's rows, so that runs can share")
    options = parser.parse_args()
    logging.getLogger("rl").setLevel(logging.ERROR)
    found = []
    seeds = range(options.first_log, options.first_log + options.logs)
    for seed, name in product(seeds, options.kinds):
        path = options.folder and options.folder / f"{name}-{seed}.csv"
        if path and path.exists():
            found.append(pd.read_csv(path))
            continue
        found.append(judged(name, seed))
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            found[-1].to_csv(path, index=False)
    rows = pd.concat(found)
    table = pd.DataFrame(
        {name: summary(own) for name, own in [*rows.groupby("kind"), ("all", rows)]}
    )
    print(table.T.round(3).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
