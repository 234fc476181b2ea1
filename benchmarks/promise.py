"""How often the certificate's promise fails, over many calibrations on one finite task.

The policies are tables, so dynamic programming gives each one's expected cost exactly.
"""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.loggers import logged
from rl.data.task import Task
from rl.envs.tasks.finite import RandomFinite
from rl.evaluation.certificate.calibration import calibrate
from rl.evaluation.exact import Solver
from rl.ops.seeds import derive
from rl.policy.dial import Certificate
from rl.types import Array

ENV, EPISODES, CONFIDENCE = RandomFinite(0), 3000, 0.95
MODEL = ENV.model()
PRICES = np.linspace(0, 2, 12) * MODEL.reward.max() / MODEL.cost.max()
TABLES = (MODEL.reward - PRICES[:, None, None] * MODEL.cost).argmax(axis=2)
TRUE_COST = np.array([Solver(MODEL).value_of(np.eye(len(ENV.task.actions))[t])[1] for t in TABLES])


class TablePlayer:
    def __init__(self, table: Array, episodes: int, rng: np.random.Generator) -> None:
        self._table = table

    def choose(self, rows: Array, allowed: Array) -> Array:
        return self._table[rows[:, 0].astype(int)]

    def keep(self, running: Array) -> None:
        pass


def calibrated(task: Task, seed: int) -> Certificate:
    def play(round_name: str, setting: int, count: int) -> Array:
        strategy = partial(TablePlayer, TABLES[setting])
        batch = logged(ENV, strategy, count, derive(seed, round_name, setting))
        return np.column_stack([batch.totals(batch.reward), batch.totals(batch.cost)])

    return calibrate(play, [""] * len(TABLES), EPISODES, task, CONFIDENCE).certificate


def fails(certificate: Certificate) -> bool:
    """Between corners the true cost and the budget are both straight lines, so corners decide."""
    return any(TRUE_COST[m.setting] > m.cost_bound for m in certificate.corners)


def without_margin(certificate: Certificate) -> Certificate:
    bare = tuple(replace(m, cost_bound=m.cost) for m in certificate.settings)
    return replace(certificate, settings=bare)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=500)
    repeats = parser.parse_args().repeats
    for task in ENV.task, replace(ENV.task, max_cost=None):
        found = [calibrated(task, seed) for seed in range(repeats)]
        print(
            f"{found[0].method}: {sum(map(fails, found))} of {repeats} fail, and "
            f"{sum(fails(without_margin(one)) for one in found)} without the margin",
            flush=True,
        )


if __name__ == "__main__":
    main()
