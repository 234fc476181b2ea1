"""Policies learned from a fleet's log of each control task, and judged in the true simulator.

From `varied` logs, the lead is over the tuned rule, as in `operations`. The other logs are of one
setting of the rule, with 2% of the actions overridden or none. There the budget is the logging
policy's own cost. `--cql` runs d3rlpy's discrete CQL instead, which must be installed.
"""

import argparse
import logging
import time
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import rl
from benchmarks.models import totals
from benchmarks.operations import OPERATIONS, Operation, as_table, fleet_log, tuned_rule
from benchmarks.size import LOGS, few, sized
from rl.ops.mixture import upper_hull
from rl.types import Array

EPISODES = {"Battery": 400, "Heating": 200, "Autoscale": 140}
ONE_SETTING: dict[str, dict[str, float]] = {
    "Battery": {"buy": 40, "sell": 90},
    "Heating": {"home": 20, "away": 16, "cheap": 1},
    "Autoscale": {"headroom": 1.2, "spare": 0.5, "slack": 1},
}
OVERRIDDEN = {"varied": 0.1, "narrow": 0.02, "fixed": 0.0}
TRUE_EPISODES = 3000
TRUE_SEED = 1_000_000

# CQL's sweep: penalties on the cost, as factors of the rule's mean slope, and its own weights.
PENALTIES = (0.1, 0.5, 2.0, 8.0, 30.0)
CONSERVATISM = (0.05, 1.0)
CQL_UPDATES = 2500


def model_of(name: str) -> Operation:
    model = OPERATIONS[name].model_type()
    model.horizon = sized(model.horizon, 6)
    return model


@cache
def rule_at_budgets(name: str) -> Array:
    model = model_of(name)
    return np.interp(model.budgets, *tuned_rule(model).T)


def lead(name: str, rewards: Array) -> float:
    rule = rule_at_budgets(name)
    return float((rewards - rule).mean() / (np.ptp(rule) or 1))


def played(name: str, act: Callable[[Array], Any], episodes: int = TRUE_EPISODES) -> Array:
    """[2, 2]: the mean reward and cost, and their standard errors."""
    episodes = sized(episodes, 10)
    reward, cost = totals(model_of(name), lambda seen, _: act(seen), episodes, TRUE_SEED)
    both = np.column_stack([reward, cost])
    return np.array([both.mean(axis=0), both.std(axis=0) / np.sqrt(episodes)])


def log_of(name: str, kind: str, episodes: int, seed: int) -> pd.DataFrame:
    parameters = None if kind == "varied" else ONE_SETTING[name]
    return fleet_log(model_of(name), sized(episodes, 24), seed, parameters, OVERRIDDEN[kind])


def ours(name: str, kind: str, seed: int) -> dict[str, Any]:
    many = log_of(name, kind, TRUE_EPISODES, TRUE_SEED)
    logger = many.groupby("episode")[["reward", "cost"]].sum().mean()
    budgets = list(model_of(name).budgets) if kind == "varied" else [float(logger.cost)]
    log = log_of(name, kind, EPISODES[name], seed)
    started = time.process_time()
    result = rl.fit(log, {"seed": seed, "budgets": budgets} | sized({}, LOGS))
    seconds = time.process_time() - started

    def at(budget: float) -> Array:
        actor = result.policy.start(np.full(sized(TRUE_EPISODES, 10), budget), seed=1)
        return played(name, lambda seen: np.asarray(actor.act(as_table(seen)), int))

    mean, error = np.array([at(budget) for budget in budgets]).transpose(1, 0, 2)
    assert result.verdict
    rows = result.frontier
    low, high = (rows[[f"reward_{end}", f"cost_{end}"]].to_numpy() for end in ("low", "high"))
    found = {"lead": lead(name, mean[:, 0])} if kind == "varied" else {}
    if kind != "varied":
        found |= {"reward": mean[0, 0], "±": error[0, 0], "logger's": logger.reward}
        found |= {"cost": mean[0, 1], "budget": budgets[0]}
    return found | {
        "overspent": int((mean[:, 1] - 2 * error[:, 1] > budgets).sum()),
        "certified": int((rows.certified != "no").sum()),
        "figures": int(np.isfinite(low).sum()),
        "misses": int((np.maximum(low - mean, mean - high) > 2 * error).sum()),
        "verdict": result.verdict.standing,
        "CPU s": seconds,
    }


def cql(name: str, kind: str, seed: int) -> dict[str, Any]:
    """The best mixture of its sweep at each budget, chosen in the true simulator with no margin."""
    d3rlpy: Any = import_module("d3rlpy")

    model, log = model_of(name), log_of(name, kind, EPISODES[name], seed)
    slope = np.ptp(rule_at_budgets(name)) / np.ptp(model.budgets)
    seen = np.column_stack([log.filter(regex="^x"), log.step]).astype(np.float32)
    is_last = (log.step == model.horizon - 1).to_numpy()
    seconds, points = 0.0, []
    for penalty, alpha in product(PENALTIES, CONSERVATISM):
        d3rlpy.seed(seed)
        reward = (log.reward - penalty * slope * log.cost).to_numpy(np.float32)
        data = d3rlpy.dataset.MDPDataset(seen, log.action.to_numpy(), reward, is_last)
        agent = d3rlpy.algos.DiscreteCQLConfig(
            learning_rate=1e-3,
            batch_size=128,
            target_update_interval=40,
            alpha=alpha,
            observation_scaler=d3rlpy.preprocessing.StandardObservationScaler(),
            reward_scaler=d3rlpy.preprocessing.StandardRewardScaler(),
        ).create()
        started = time.process_time()
        silent = d3rlpy.logging.NoopAdapterFactory()
        agent.fit(data, CQL_UPDATES, CQL_UPDATES, logger_adapter=silent, show_progress=False)
        seconds += time.process_time() - started
        act = partial(_with_the_step, agent, iter(range(model.horizon)))
        points.append(played(name, act, 1000)[0])
    reward, cost = np.array(points).T
    hull = upper_hull(cost, reward)
    return {
        "lead": lead(name, np.interp(model.budgets, cost[hull], reward[hull])),
        "overspent": int((cost.min() > np.array(model.budgets)).sum()),
        "CPU s": seconds,
    }


def _with_the_step(agent: Any, steps: Any, seen: Array) -> Any:
    return agent.predict(np.column_stack([seen, np.full(len(seen), next(steps), np.float32)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=EPISODES, default=few(EPISODES))
    parser.add_argument("--kinds", nargs="+", choices=OVERRIDDEN, default=few(OVERRIDDEN))
    parser.add_argument(
        "--seeds", nargs="+", type=int, default=few([0, 1, 2]), help="develop from 100 up"
    )
    parser.add_argument("--cql", action="store_true")
    options = parser.parse_args()
    logging.getLogger("rl").setLevel(logging.ERROR)
    for kind, name in product(options.kinds, options.tasks):
        run = partial(cql if options.cql else ours, name, kind)
        table = pd.DataFrame(map(run, options.seeds), options.seeds)
        print(f"{name}, {kind}", table.round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
