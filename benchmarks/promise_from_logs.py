"""How often a certificate from logs fails, on a task whose true costs are known.

A machine's load is drawn from 0 to 1 and drifts upwards while it is pushed. Pushing earns more, and
risks an incident that grows with the load. The lopsided logger rarely pushes, and least of all
under a high load, so its logs make pushing look safer than it is.
"""

import argparse
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.size import few, sized
from rl.data.context import Context
from rl.data.risk import Risk
from rl.data.summaries import Collected
from rl.deploy.policy import Policy
from rl.evidence.calibration.certificate import Calibrate, calibrate
from rl.evidence.kinds import evidence_for
from rl.families.base import Family, Situation
from rl.learners.base import BatchLearner
from rl.learners.fitted.mftq import Mftq
from rl.learners.fitting import fit_for_run
from rl.learners.goal import Goal
from rl.learners.source import Source
from rl.learners.uplift.learner import Uplift
from rl.logs.source import FrameLogs
from rl.logs.splitting import Splits, split
from rl.types import Array

GRID = np.linspace(0, 1, 201)  # the loads, so that dynamic programming is exact
JUMPS = np.arange(-30, 31)  # in grid points, all equally likely
PUSHED, RESTED = 20, -20
LEARNERS = {"mftq": (Mftq(), (1, 10)), "uplift": (Uplift(), (1,))}  # with the steps that each takes


@dataclass(frozen=True)
class Machine:
    steps: int
    rare: bool
    lopsided: bool
    distractions: int = 0  # columns of noise

    def risk(self, load: Array) -> Array:
        """The chance of an incident on pushing. It is a tenth as great for rare costs."""
        return (0.1 if self.rare else 1) * (0.6 * load**2 + 0.02) / self.steps**0.5

    def log(self, episodes: int, rng: np.random.Generator) -> pd.DataFrame:
        state, rows = rng.integers(len(GRID), size=episodes), []
        for step in range(self.steps):
            load = GRID[state]
            push = rng.random(episodes) < (0.2 - 0.17 * load if self.lopsided else 0.5)
            columns = {"episode": np.arange(episodes), "step": step, "load": load}
            columns |= {f"noise{i}": rng.normal(size=episodes) for i in range(self.distractions)}
            columns["action"] = push.astype(int)
            columns["reward"] = push * (1.5 - load) + rng.normal(0, 0.3, episodes)
            columns["cost"] = push * (rng.random(episodes) < self.risk(load)).astype(int)
            rows.append(pd.DataFrame(columns))
            state = _moved(state + rng.choice(JUMPS, episodes), push)
        return pd.concat(rows)

    def true_cost(self, family: Family, setting: int) -> float:
        """Exact, but for a mean over draws of any noise columns."""
        rng, draws = np.random.default_rng(0), 50 if self.distractions else 1
        states, n = np.tile(np.arange(len(GRID)), draws), draws * len(GRID)
        to_come, allowed = np.zeros(len(GRID)), np.ones((n, 2), bool)
        knob, memory = np.full(n, family.knobs[setting]), family.blank_memory(n)
        for step in reversed(range(self.steps)):
            rows = np.column_stack([GRID[states], rng.normal(size=(n, self.distractions))])
            push = (
                family.act(Situation(rows.astype("f4"), step, allowed, memory), knob, rng)[0] == 1
            )
            later = to_come[_moved(states[:, None] + JUMPS, push[:, None])].mean(axis=1)
            to_come = (push * self.risk(GRID[states]) + later).reshape(draws, -1).mean(axis=0)
        return float(to_come.mean())


def _moved(state: Array, push: Array) -> Array:
    return np.clip(state + np.where(push, PUSHED, RESTED), 0, len(GRID) - 1)


@dataclass(frozen=True)
class Thresholds(Family):
    """Pushes below a load."""

    @property
    def knobs(self) -> Array:
        return np.linspace(-0.001, 1.001, 12)

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> Any:
        return (now.rows[:, 0] < knob).astype(int), knob


def certified_on(
    machine: Machine, episodes: int, seed: int, learner: BatchLearner | None = None
) -> Policy:
    rng = np.random.default_rng(seed)
    splits = split(FrameLogs("logs", machine.log(episodes, rng)).read().batch, 0.5, rng)
    family: Family = Thresholds(splits.training.task)
    if learner:
        family = fit_for_run(
            learner, Source(transitions=splits.training), Goal(seed), Risk()
        ).family
    return certified(family, splits, seed)


def certified(family: Family, splits: Splits, seed: int = 0) -> Policy:
    evidence = evidence_for(family.task, splits, Context(seed))
    return calibrate(family, evidence, Calibrate(), Collected.of(splits.training, ()))[0]


def judged(machine: Machine, policy: Policy) -> dict[str, float]:
    """Budgets run from 0 to what always pushing costs."""
    certificate = policy.certificate
    truth = np.zeros(len(policy.family.knobs))
    for m in certificate.settings:
        truth[m.setting] = machine.true_cost(policy.family, m.setting)
    most = machine.true_cost(Thresholds(policy.family.task), -1)
    shown = np.linspace(0, most, 11)
    budgets = np.append(shown, [m.cost_bound for m in certificate.settings])
    weights = certificate.solve(budgets[:, None]).weights
    cost = weights @ truth[[m.setting for m in certificate.settings]]
    promised = np.array([policy.certified(budget) != "no" for budget in budgets])
    return {
        "fail": float((promised & (cost > budgets)).any()),
        "certified": promised[: len(shown)].mean(),
        "budget spent": cost[: len(shown)].sum() / shown.sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=sized(200, 1))
    parser.add_argument("--first-log", type=int, default=0, help="develop from 10000 up")
    parser.add_argument("--learner", choices=LEARNERS, help="its policies, not thresholds")
    parser.add_argument("--distractions", type=int, default=0, help="columns of noise")
    options, rows = parser.parse_args(), {}
    learner, lengths = LEARNERS.get(options.learner, (None, (1, 10)))
    for steps, rare, episodes, lopsided in few(product(lengths, (0, 1), (400, 5000), (0, 1))):
        machine = Machine(steps, bool(rare), bool(lopsided), options.distractions)
        seeds = range(options.first_log, options.first_log + options.logs)
        each = [judged(machine, certified_on(machine, episodes, s, learner)) for s in seeds]
        cell = steps, ("common", "rare")[rare], episodes, ("even", "lopsided")[lopsided]
        rows[cell] = pd.DataFrame(each).mean()
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
