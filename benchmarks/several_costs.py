"""Scores with several costs and under a limit on each episode, computed exactly from the model.

A score is the sum of the rewards at some budgets, over that of the exact optimum. A stricter one
counts both above a uniformly random policy's reward.
"""

import argparse
import logging
from itertools import product
from time import perf_counter, process_time
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import rl
from benchmarks.outside import true_dial
from benchmarks.size import TABLE, few, shrunk, sized
from rl.data.risk import Risk
from rl.data.summaries import Reference
from rl.deploy.policy import Policy
from rl.envs.tasks.finite import RandomFinite
from rl.envs.tasks.stock import SHAPE, Stock
from rl.evidence.exact import Solver
from rl.evidence.limits import limited_frontier
from rl.families.base import Situation
from rl.families.totals import Levels
from rl.ops.frontier import FAR
from rl.types import Array

NAMES = ("waste", "missed", "deliveries")
KINDS = {"one": 1, "two": 2, "three": 3, "chance": 1, "excess": 1}  # with their numbers of costs
ROOM = 0.05  # a budget that is scored can be met with this share of each cost's range to spare


def task_of(name: str, costs: int) -> tuple[Stock | RandomFinite, dict[str, Any], Array]:
    """The task, its settings, and the observation of each of its states."""
    settings: dict[str, Any] = {"env.costs": list(NAMES[:costs] if costs > 1 else NAMES[1:2])}
    if name == "stock":
        return Stock(tuple(settings["env.costs"])), settings, np.argwhere(np.ones(SHAPE))
    env = RandomFinite(int(name), tuple(settings["env.costs"]))
    return env, settings | {"env.instance": int(name)}, np.arange(len(env.model().start))


def grid_of_budgets(solver: Solver, costs: int) -> tuple[Array, Array]:
    """Those with room to spare on a grid, and their optima. It spans what the extremes cost."""
    model = solver.model
    dear = FAR * np.abs(model.reward).max() / np.atleast_3d(model.cost).max(axis=(0, 1))
    ends = np.array([solver.greedy(each)[1:] for each in (0 * dear, *np.diag(dear))])
    low, width = ends.min(axis=0), np.ptp(ends, axis=0)
    shares = np.linspace(0.1, 1, {1: 11, 2: 6, 3: 4}[costs])
    grid = low + width * np.array(list(product(shares, repeat=costs)))
    cost, reward = solver.corners_for(np.vstack([grid, grid - ROOM * width]))
    best = Reference("optimum", tuple(map(tuple, cost)), tuple(reward))
    grid = grid[[np.isfinite(best.at(tuple(budget))) for budget in grid - ROOM * width]]
    return grid, np.array([best.at(tuple(budget)) for budget in grid])


def true_values_under_limit(policy: Policy, solver: Solver, observations: Array) -> Array:
    """[settings, 2] for the certificate's settings, by backward induction over state and total."""
    model, family, risk = solver.model, policy.family, policy.family.task.risk
    assert risk
    assert model.branches
    (probability, following, cost), levels = model.branches, Levels.of(risk, model.branches.cost)
    state, level = np.indices((len(model.start), levels.passed + 1)).reshape(2, -1)
    rows = family.task.layout.flatten(observations, len(observations))[state]
    total = np.append(levels.totals, 1e30)[level]
    allowed, rng = np.ones((len(rows), probability.shape[1]), bool), np.random.default_rng(0)
    found = []
    for m in policy.certificate.settings:
        own, knob = family.narrowed(np.full(len(rows), family.knobs[m.setting]))
        values = np.zeros((len(model.start), levels.passed + 1, 2))
        for step in reversed(range(model.horizon)):
            at = state, own.act(Situation(rows, step, allowed, total=total), knob, rng)[0]
            position, derived = levels.after(level[:, None], cost[at])
            later = np.einsum(
                "nb,nbv->nv", probability[at], values[following[at], position.astype(int)]
            )
            now = np.column_stack([model.reward[at], (probability[at] * derived).sum(axis=1)])
            values = (now + later).reshape(values.shape)
        found.append(model.start @ values[:, 0])
    return np.array(found)


def scored(name: str, kind: str, given: dict[str, Any]) -> dict[str, Any]:
    env, settings, observations = task_of(name, KINDS[kind])
    solver, risk, found = Solver(env.model()), None, {}
    floor = solver.value_of(np.array(1 / len(env.task.actions)))[0]
    if kind in ("chance", "excess"):
        # The limit lies halfway between the least mean cost and that of ignoring it.
        cost, _ = solver.frontier()
        step = np.unique(solver.model.branches.cost)[1]  # type: ignore[union-attr]
        risk = Risk(float(np.ceil(cost[[0, -1]].mean() / step) * step), kind)  # type: ignore[arg-type]
        settings |= {"risk.limit": risk.limit, "risk.measure": kind}
        corners, reckless = (limited_frontier(solver, risk, safest) for safest in (True, False))
        assert corners
        assert reckless
        budgets = corners[0][0] + np.linspace(0.05, 1, 11) * np.ptp(corners[0])
        best = np.interp(budgets, *corners)
    else:
        budgets, best = grid_of_budgets(solver, KINDS[kind])
        budgets = budgets if KINDS[kind] > 1 else budgets[:, 0]
    began = process_time()
    result = rl.fit("stock" if name == "stock" else "finite", shrunk(settings | given, TABLE))
    seconds, policy = process_time() - began, result.policy
    if risk:
        true = true_values_under_limit(policy, solver, observations)
        true = policy.certificate.solve(budgets.reshape(len(budgets), -1)).weights @ true
        assert reckless
        most = np.interp(budgets, *reckless)
        found["against reckless play"] = true[:, 0].sum() / most.sum()
    else:
        true = true_dial(policy, solver, observations, budgets)
    table = budgets.reshape(len(budgets), -1)
    return found | {
        "score": true[:, 0].sum() / best.sum(),
        "above random": (true[:, 0] - floor).sum() / (best - floor).sum(),
        "overspend": ((true[:, 1:] - table) / table.max(axis=0)).max(),
        "certified": np.mean([policy.certificate.certified(b) != "no" for b in table]),
        "settings": len(policy.certificate.settings),
        "CPU s": seconds,
        "start µs": _microseconds_to_start(policy, table[len(table) // 2]),
        "steps": sum(result.simulator_steps.values()),
        "flagged": not repr(result).startswith("The policy"),
    }


def _microseconds_to_start(policy: Policy, limits: Array) -> float:
    names, times = policy.certificate.costs, []
    budget = dict(zip(names, limits.tolist(), strict=True)) if names else float(limits[0])
    for _ in range(sized(300, 3)):
        began = perf_counter()
        policy.start(budget)
        times.append(perf_counter() - began)
    return 1e6 * float(np.median(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tasks", nargs="+", default=few(["stock", "0", "1", "2"]), help="or instances"
    )
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=sized(list(KINDS), ["excess"]))
    parser.add_argument("--learner", default=sized("auto", "table"))
    parser.add_argument(
        "--seeds", nargs="+", type=int, default=few([0, 1, 2]), help="develop from 100"
    )
    options = parser.parse_args()
    logging.getLogger("rl").setLevel(logging.ERROR)
    for kind in options.kinds:
        runs = {
            (name, seed): scored(name, kind, {"learner": options.learner, "seed": seed})
            for name, seed in product(options.tasks, options.seeds)
        }
        table = pd.DataFrame(runs.values(), pd.MultiIndex.from_tuples(runs))
        means = table.groupby(level=0, sort=False).mean()
        print(kind, table.round(4).to_string(), means.round(4).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
