"""How often the certificate fails with several costs or a limit, and whether a hard cap holds."""

import argparse
import logging
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import rl
from benchmarks.loggers import logged
from benchmarks.outside import true_values
from benchmarks.promise import Case, TablePlayer, calibrated
from benchmarks.promise_from_logs import certified
from benchmarks.several_costs import task_of, true_values_under_limit
from benchmarks.size import TABLE, few, shrunk, sized
from rl.data.risk import Risk
from rl.envs.tasks.finite import RandomFinite
from rl.evidence.exact import Solver
from rl.evidence.simulator.sample_sizes import Allowance
from rl.learners.fitting import fit_for_run
from rl.learners.goal import Goal
from rl.learners.source import Source
from rl.learners.table import Table
from rl.logs.splitting import split
from rl.ops.coverage import spread_multipliers
from rl.rollouts.players import at_random
from rl.types import Array

PRICES, LIMIT = {0: 0.0, 1: 0.3, 2: 0.1, 3: 0.7}, 2.0


def in_a_simulator(repeats: int) -> None:
    """Sixteen fixed policies on a finite task with two costs, from 6,000 episodes."""
    env = RandomFinite(0, ("a", "b"))
    model, solver = env.model(), Solver(env.model())
    multipliers = spread_multipliers(model.reward.max() / model.cost.max(axis=(0, 1)), 16, 10)
    tables = (model.reward - np.moveaxis(model.cost @ multipliers.T, -1, 0)).argmax(axis=2)
    truth = np.array([solver.value_of(np.eye(len(env.task.actions))[t])[1:] for t in tables])

    def play(setting: int, count: int, seed: int) -> Array:
        batch = logged(env, partial(TablePlayer, tables[setting]), count, seed)
        return batch.totals(batch.signals)

    for task in env.task, replace(env.task, max_cost=None):
        fails = np.zeros(2, int)
        for seed in range(repeats):
            found = calibrated(Case(play, truth, task, Allowance(6000)), seed)[0]
            true = truth[[m.setting for m in found.settings]]
            bounds, means = np.array([(m.cost_bound, m.cost) for m in found.settings]).swapaxes(
                0, 1
            )
            fails += (true > bounds).any(), (true > means).any()
        print(f"two costs, {found.method}: {fails[0]} of {repeats} fail, {fails[1]} with no margin")


def from_logs(repeats: int) -> None:
    """What `table` learns from 3,000 episodes of random play in the stock task."""
    for costs, risk in few([(1, Risk(4)), (1, Risk(4, "excess")), (2, None)]):
        env, _, observations = task_of("stock", costs)
        solver, fails, trusted = Solver(env.model()), 0, []
        for seed in range(repeats):
            batch = logged(env, at_random(env.task.actions), sized(3000, 100), seed)
            batch = replace(batch, task=replace(batch.task, logged=True))
            splits = split(batch, None, np.random.default_rng(seed))
            learner = Table(heads=6)
            family = fit_for_run(
                learner, Source(transitions=splits.training), Goal(seed), risk or Risk()
            ).family
            policy = certified(family, splits, seed)
            measured = policy.certificate.settings
            if risk:
                true = true_values_under_limit(policy, solver, observations)
            else:
                own = [m.setting for m in measured]
                true = true_values(policy.family, own, solver, observations)[own]
            trusted += [m.trusted for m in measured]
            each = zip(measured, true, strict=True)
            fails += any(m.trusted and (own[1:] > m.cost_bound).any() for m, own in each)
        name = risk.measure if risk else "two costs"
        print(f"{name}: {fails} of {repeats} fail; {np.mean(trusted):.0%} of settings are trusted")


def hard_cap(episodes: int = 100_000) -> None:
    """Each action of a finite task gets a price. The policy is told each step's cost."""
    env = RandomFinite(instance := 3)
    prices = {action: PRICES.get(action, 0.5) for action in range(len(env.task.actions))}
    settings = {"env.kwargs.instance": instance, "env.horizon": env.task.horizon}
    settings |= {"env.prices": prices, "risk.limit": LIMIT, "collect.episodes": 1000}  # type: ignore[dict-item]
    for learner in sized(["auto", "mftq"], ["table"]):
        policy = rl.fit("RandomFinite-v0", shrunk(settings, TABLE) | {"learner": learner}).policy
        rng, actor = np.random.default_rng(1), policy.start(np.zeros(episodes), seed=1)
        state, cost, total, earned = env.start(episodes, rng), None, np.zeros(episodes), 0.0
        for _ in range(env.task.horizon or 0):
            action = actor.act(state, cost=cost)
            state, reward, *_ = env.advance(state, action, rng)
            cost = np.array(list(prices.values()))[action]
            total, earned = total + cost, earned + reward.mean()
        print(
            f"{learner}: {np.sum(total > LIMIT + 1e-9)} of {episodes:,} episodes pass {LIMIT}. "
            f"They spend {total.mean():.3f} and earn {earned:.4g}; {policy.certified(0)}."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["simulator", "logs", "cap"])
    parser.add_argument("--repeats", type=int, help="by default 500 calibrations, and 50 logs")
    options = parser.parse_args()
    logging.getLogger("rl").setLevel(logging.ERROR)
    if options.only in (None, "simulator"):
        in_a_simulator(options.repeats or sized(500, 1))
    if options.only in (None, "logs"):
        from_logs(options.repeats or sized(50, 1))
    if options.only in (None, "cap"):
        hard_cap(sized(100_000, 20))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
