"""How often the certificate's promise fails, over many calibrations.

On a finite task the policies are tables, so dynamic programming gives their true costs.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.loggers import logged
from benchmarks.size import sized
from rl.data.context import Context
from rl.data.task import Task
from rl.deploy.dial import Certificate
from rl.envs.tasks.finite import RandomFinite
from rl.evidence.calibration.certificate import certificate_of
from rl.evidence.exact import Solver
from rl.evidence.simulator.race import Race
from rl.evidence.simulator.sample_sizes import Allowance
from rl.evidence.simulator.samples import Samples
from rl.ops.seeds import derive
from rl.rollouts.players import Player
from rl.types import Array

ENV, EPISODES, CONFIDENCE = RandomFinite(0), 3000, 0.95
MODEL = ENV.model()
MULTIPLIERS = np.linspace(0, 2, 12) * MODEL.reward.max() / MODEL.cost.max()
TABLES = (MODEL.reward - MULTIPLIERS[:, None, None] * MODEL.cost[..., 0]).argmax(axis=2)
TRUE_COST = np.array([Solver(MODEL).value_of(np.eye(len(ENV.task.actions))[t])[1] for t in TABLES])

STEADY, RARE, BURSTS = np.linspace(1, 20, 4), 0.001, np.geomspace(0.01, 40, 12)


class TablePlayer(Player):
    def __init__(self, table: Array, episodes: int, rng: np.random.Generator) -> None:
        self._table = table

    def choose(self, rows: Array, allowed: Array) -> Array:
        return self._table[rows[:, 0].astype(int)]

    def keep(self, running: Array, cost: Array) -> None:
        pass


class Case(NamedTuple):
    play: Callable[[int, int, int], Array]  # from (setting, episodes, seed) to (reward, cost) rows
    true_cost: Array
    task: Task
    allowance: Allowance
    dearest_step: float | None = None  # where it is known, an approximate bound is eased by it


def in_the_finite_task(setting: int, count: int, seed: int) -> Array:
    batch = logged(ENV, partial(TablePlayer, TABLES[setting]), count, seed)
    return np.column_stack([batch.totals(batch.reward), batch.totals(batch.cost)])


def with_rare_incidents(setting: int, count: int, seed: int) -> Array:
    """A steady cost, and now and then 10 more. Such a pilot tempts calibration to stop at once."""
    incident = np.random.default_rng(seed).random(count) < RARE
    return np.column_stack(
        [np.full(count, STEADY[setting] ** 0.5), STEADY[setting] + 10 * incident]
    )


def with_bursts(setting: int, count: int, seed: int) -> Array:
    """Long episodes, in which overloads come in bursts of 5 steps on average, and each costs 1."""
    rng = np.random.default_rng(seed)
    bursts = rng.poisson(BURSTS[setting], count)
    cost = bursts + rng.negative_binomial(bursts.clip(1), 0.2) * (bursts > 0)
    return np.column_stack([np.full(count, np.log(BURSTS[setting])), cost])


FIXED, ADAPTIVE = Allowance(EPISODES), Allowance(125_000, spend_all=False)
CASES = {
    "finite, 3,000 episodes": Case(in_the_finite_task, TRUE_COST, ENV.task, FIXED),
    "rare incidents, up to 125,000": Case(
        with_rare_incidents, STEADY + 10 * RARE, replace(ENV.task, max_cost=(30.0,)), ADAPTIVE
    ),
    "bursts": Case(with_bursts, 5 * BURSTS, replace(ENV.task, max_cost=(1000.0,)), FIXED, 1.0),
}


def calibrated(case: Case, seed: int) -> tuple[Certificate, int]:
    """The certificate, and the episodes that it took."""

    def play(round_name: str, setting: int, count: int, max_steps: float) -> Array:
        totals = case.play(setting, count, derive(seed, round_name))
        return np.column_stack([totals, np.ones(count), np.nan * totals[:, 1:]])

    samples, random = (
        Samples(play, len(case.true_cost), case.task),
        np.zeros(1 + case.task.cost_count),
    )
    samples.dearest_steps += [np.array([case.dearest_step])] if case.dearest_step else []
    sure = np.zeros(samples.settings, bool)
    chosen = Race(samples, case.allowance, np.append(random, 1), 1 - CONFIDENCE, sure).run()
    return certificate_of(chosen, case.task, CONFIDENCE, Context()), chosen.episodes


def fails(certificate: Certificate, true_cost: Array) -> bool:
    """Between corners the true cost and the budget are both straight lines, so corners decide."""
    return any(np.any(true_cost[m.setting] > np.array(m.cost_bound)) for m in certificate.corners)


def without_margin(certificate: Certificate) -> Certificate:
    bare = tuple(replace(m, cost_bound=m.cost) for m in certificate.settings)
    return replace(certificate, settings=bare)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=sized(500, 1))
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    given = parser.parse_args()
    repeats = given.repeats
    for name, known in ((name, CASES[name]) for name in given.cases):
        for case in known, known._replace(task=replace(known.task, max_cost=None)):
            counts = np.zeros(3)
            for seed in range(repeats):
                found, episodes = calibrated(case, seed)
                both = (fails(each, case.true_cost) for each in (found, without_margin(found)))
                counts += *both, episodes / repeats
            print(
                f"{name}, {found.method}: {counts[0]:.0f} of {repeats} fail, and {counts[1]:.0f} "
                f"without the margin, after {counts[2]:,.0f} episodes on average",
                flush=True,
            )


if __name__ == "__main__":
    main()
