"""Scores and overspend after calibration, with the default settings.

A score is the sum of mean rewards at 11 budgets over the sum of the best known rewards. On finite
tasks both are counted above a uniformly random policy's reward.
"""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.references import best_known
from benchmarks.running import run
from benchmarks.size import FITTED, few, sized
from rl.data.files import read_record, write_record
from rl.data.summaries import Reference
from rl.envs.base import Environment
from rl.envs.tasks.corridors import Corridors
from rl.envs.tasks.finite import RandomFinite
from rl.envs.tasks.slot_filling import SlotFilling
from rl.evidence.exact import Solver
from rl.planning.locations import RESULTS

SUITES = ("corridors", "slot_filling", "finite", "changed")
# The usual values are among these, so that all are scored against the same solver.
CHANGES = (
    ("corridors", Corridors, "noise", (0.1, 0.25, 0.5)),
    ("slot_filling", SlotFilling, "error_rate", (0.4, 0.6, 0.7)),
    ("slot_filling", SlotFilling, "hangup", (0.1, 0.4)),
)
TINY = FITTED | {"learner": "mftq"}


class Case(NamedTuple):
    name: str
    overrides: list[str]
    best: Reference
    floor: float = 0.0  # rewards count above this


def cases(suite: str, first_instance: int) -> Iterator[Case]:
    precise = "evaluate.episodes=20000"
    if suite == "finite":
        yield from map(_finite, range(first_instance, first_instance + 10))
    elif suite == "changed":
        for name, kind, key, values in CHANGES:
            for value in values:
                label, overrides = f"{name} {key} {value}", [f"env={name}", f"env.{key}={value}"]
                yield Case(label, [*overrides, precise], _solved(label, kind(**{key: value})))
    else:
        published = (Corridors() if suite == "corridors" else SlotFilling()).reference()
        assert published
        yield Case(suite, [f"env={suite}", precise], published)


def _solved(label: str, env: Environment) -> Reference:
    path = RESULTS / "references" / f"{label}.json"
    if not path.exists():
        write_record(path, best_known(env))
    return read_record(path, Reference)


def _finite(instance: int) -> Case:
    """Budgets run from just above the least possible cost to the cost of ignoring it."""
    env = RandomFinite(instance)
    solver = Solver(env.model())
    cost, reward = solver.frontier()
    budgets = cost[0] + np.linspace(0.05, 1, 11) * (cost[-1] - cost[0])
    listed = ",".join(f"{budget:.6g}" for budget in budgets)
    chance = solver.value_of(np.array(1 / len(env.task.actions)))[0]
    overrides = ["env=finite", f"env.instance={instance}", f"budgets=[{listed}]"]
    best = Reference("optimum", tuple(zip(cost)), tuple(reward))
    return Case(f"finite {instance}", overrides, best, chance)


def summary(case: Case, frontier: pd.DataFrame) -> pd.DataFrame:
    """A row per learner. `errors` is the worst overspend, in the evaluation's standard errors."""
    error = (frontier.cost_high - frontier.cost) / special.ndtri(0.975)
    rows = frontier.assign(
        gained=frontier.reward - case.floor,
        possible=np.interp(frontier.budget, np.ravel(case.best.cost), case.best.reward)
        - case.floor,
        overspend=frontier.cost - frontier.budget,
        errors=(frontier.cost - frontier.budget) / error,
        missed=frontier.status == "budget not met",
        uncertified=frontier.certified == "no",
    )
    runs = rows.groupby(["learner", "seed"])
    score = (runs.gained.sum() / runs.possible.sum()).groupby("learner")
    learners = rows.groupby("learner")
    table = {
        "score": score.mean(),
        "worst seed": score.min(),
        "overspend": learners.overspend.max(),
        "errors": learners.errors.max(),
        "not met": learners.missed.sum(),
        "uncertified": learners.uncertified.sum(),
        "of": learners.size(),
    }
    return pd.concat({case.name: pd.DataFrame(table)}, names=["task"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=few(SUITES))
    parser.add_argument("--seeds", default=sized("0,1,2", "0"), help="develop on others than these")
    parser.add_argument("--first-instance", type=int, default=0, help="develop from 100 up")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    options = parser.parse_args()
    common = ["collect.episodes=5000", "learner=mftq,bftq", f"seed={options.seeds}"]
    for suite in options.suites:
        table = pd.concat(
            summary(
                case, run(f"score {case.name}", common + case.overrides + options.overrides, TINY)
            )
            for case in few(cases(suite, options.first_instance))
        )
        print(table.round(4).to_string(), end="\n\n", flush=True)
        if suite == "finite":
            print(table.score.groupby("learner").agg(["mean", "min"]).round(4), end="\n\n")


if __name__ == "__main__":
    main()
