"""How often the certificate's promise fails, over many calibrations.

On a finite task the policies are tables, so dynamic programming gives their true costs. The other
cases draw each episode's totals from a known law. Each case also runs with few episodes.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from math import inf
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from benchmarks.loggers import logged
from benchmarks.size import sized
from rl.data.context import Context
from rl.data.task import Task
from rl.deploy.dial import Certificate
from rl.envs.tasks.finite import RandomFinite
from rl.evidence.calibration.certificate import certificate_of
from rl.evidence.exact import Solver
from rl.evidence.simulator.calibration import FRUGAL_EPISODES
from rl.evidence.simulator.race import Race
from rl.evidence.simulator.sample_sizes import FEW_FOR_BUDGETS, Allowance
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
SIZES, CHANCES, DOSES = (
    np.geomspace(1, 30, 8),
    np.geomspace(0.02, 0.5, 8),
    np.linspace(-1.6, 0.6, 8),
)
OVERLOADS = np.append(np.zeros(4), np.linspace(200, 2400, 20))
USUAL_COSTS = np.random.default_rng(0).uniform(0.7, 1.3, len(OVERLOADS))
OVERLOAD_CHANCE = 0.04
SKEW, DAY = 1.5, 0.7  # standard deviations on a log scale
SIZES_OF_RUNS = "default", "frugal", "modelled", "13", "30", "50"
MODELLED_EPISODES = 700
MODEL_ERROR = 0.3  # the standard deviation of the logarithm of its costs over the true ones
TRAINING_SHARE = 0.8  # of calibration's episodes, as in a small run under max_steps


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
    budgets: tuple[float, ...] = ()
    is_tuned: bool = False  # training has estimates, and the last setting is the user's rule
    worst_trained: float = 0.0  # the cost of the worst episode in a long training
    is_modelled: bool = False  # a model's estimates take the pilot's place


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


def with_skew(setting: int, count: int, seed: int) -> Array:
    """Lognormal costs, of which the worst tenth are over half of the total."""
    luck = np.random.default_rng(seed).standard_normal(count)
    return np.column_stack(
        [np.full(count, SIZES[setting] ** 0.5), SIZES[setting] * np.exp(SKEW * luck)]
    )


def mostly_free(setting: int, count: int, seed: int) -> Array:
    """No cost in most episodes, and otherwise a lognormal one."""
    luck = np.random.default_rng(seed).standard_normal((count, 2))
    cost = 30 * np.exp(luck[:, 0]) * (ndtr(luck[:, 1]) < CHANCES[setting])
    return np.column_stack([np.full(count, CHANCES[setting] ** 0.5), cost])


def with_overdoses(setting: int, count: int, seed: int) -> Array:
    """Days of a dosing task. The cost is how far a day's lognormal exposure passes a threshold."""
    luck = np.random.default_rng(seed).standard_normal((count, 2))
    cost = 60 * np.maximum(np.exp(DOSES[setting] + DAY * luck[:, 0]) - 1, 0)
    return np.column_stack([1300 - 40 * np.exp(-DOSES[setting]) + 50 * luck[:, 1], cost])


def with_hidden_overloads(setting: int, count: int, seed: int) -> Array:
    """All settings cost about the same on ordinary days. On rare ones, the richer cost far more."""
    rng = np.random.default_rng(seed)
    luck = rng.standard_normal((count, 3))
    usual = 4 * np.exp(luck[:, 0] / 2) * USUAL_COSTS[setting]
    overload = OVERLOADS[setting] * np.exp(luck[:, 1] / 2) * (ndtr(luck[:, 2]) < OVERLOAD_CHANCE)
    return np.column_stack([10.0 * setting + 20 * luck[:, 0], usual + overload])


HIDDEN = (4 * USUAL_COSTS + OVERLOAD_CHANCE * OVERLOADS) * np.exp(1 / 8)
OVERDOSES = 60 * (np.exp(DOSES + DAY**2 / 2) * ndtr(DOSES / DAY + DAY) - ndtr(DOSES / DAY))
UNBOUNDED = replace(ENV.task, max_cost=None)
FIXED, ADAPTIVE = Allowance(EPISODES), Allowance(125_000, spend_all=False)
CASES = {
    "finite": Case(in_the_finite_task, TRUE_COST, ENV.task, FIXED),
    "rare incidents": Case(
        with_rare_incidents, STEADY + 10 * RARE, replace(ENV.task, max_cost=(30.0,)), ADAPTIVE
    ),
    "bursts": Case(with_bursts, 5 * BURSTS, replace(ENV.task, max_cost=(1000.0,)), FIXED, 1.0),
    "skewed": Case(with_skew, SIZES * np.exp(SKEW**2 / 2), UNBOUNDED, FIXED, None, (10, 30, 100)),
    "mostly free": Case(mostly_free, 30 * CHANCES * np.exp(0.5), UNBOUNDED, FIXED, None, (5, 60)),
    "overdoses": Case(with_overdoses, OVERDOSES, UNBOUNDED, FIXED, 3.0, (5, 15, 60), True),
    "hidden overloads": Case(
        with_hidden_overloads, HIDDEN, UNBOUNDED, FIXED, 500.0, (1, 10, 50), worst_trained=3000.0
    ),
}


def calibrated(case: Case, seed: int) -> tuple[Certificate, int]:
    """The certificate, and the episodes that it took."""

    def play(round_name: str, setting: int, count: int, max_steps: float) -> Array:
        totals = case.play(setting, count, derive(seed, round_name))
        return np.column_stack([totals, np.ones(count), np.nan * totals[:, 1:]])

    def play_round(name: str, settings: list[int], counts: list[int], first: int) -> list[Array]:
        return [
            play(name, k, first + n, inf)[first:] for k, n in zip(settings, counts, strict=True)
        ]

    samples = Samples(play, len(case.true_cost), case.task, play_round=play_round)
    random = np.zeros(1 + case.task.cost_count)
    samples.dearest_steps += [np.array([case.dearest_step])] if case.dearest_step else []
    sure = np.zeros(samples.settings, bool)
    budgets = [(budget,) for budget in case.budgets]
    race = Race(samples, case.allowance, np.append(random, 1), 1 - CONFIDENCE, sure, budgets)
    if case.allowance.episodes < FEW_FOR_BUDGETS:
        race = trained(replace(race, is_few=True), case, seed)
    elif case.is_modelled:
        race = modelled(trained(race, case, seed), case, seed)
    elif case.worst_trained:
        samples.worst_seen = case.worst_trained
    chosen = race.run()
    return certificate_of(chosen, case.task, CONFIDENCE, Context()), chosen.episodes


def trained(race: Race, case: Case, seed: int) -> Race:
    """The race after a brief training, whose episodes play settings at random."""
    rng = np.random.default_rng(derive(seed, "training"))
    count = len(case.true_cost)
    settings = rng.integers(count, size=round(TRAINING_SHARE * case.allowance.episodes))
    episodes = np.vstack([case.play(k, 1, int(rng.integers(2**31))) for k in settings])
    race.samples.worst_seen = episodes[:, 1:].max(axis=0)
    if not case.is_tuned:
        return race
    means = [case.play(k, 3, derive(seed, "tuning")).mean(axis=0) for k in range(count)]
    return replace(race, incumbent=count - 1, estimates=np.array(means))


def modelled(race: Race, case: Case, seed: int) -> Race:
    """The race with estimates from a model whose costs are all too high, or all too low."""
    count = len(case.true_cost)
    means = np.array([case.play(k, 50, derive(seed, "model")).mean(axis=0) for k in range(count)])
    means[:, 1:] *= np.random.default_rng(derive(seed, "error")).lognormal(0, MODEL_ERROR)
    return replace(race, estimates=means, is_few=True, is_modelled=True)


def fails(certificate: Certificate, true_cost: Array) -> bool:
    """Between corners the true cost and the budget are both straight lines, so corners decide."""
    return any(np.any(true_cost[m.setting] > np.array(m.cost_bound)) for m in certificate.corners)


def without_margin(certificate: Certificate) -> Certificate:
    bare = tuple(replace(m, cost_bound=m.cost) for m in certificate.settings)
    return replace(certificate, settings=bare)


def at_size(case: Case, size: str) -> Case:
    """The case with its own allowance, a frugal one, or a number of episodes."""
    if size == "default":
        return case._replace(budgets=())
    if size not in ("frugal", "modelled"):
        return case._replace(allowance=Allowance(int(size)))
    budgets = case.budgets or tuple(np.quantile(case.true_cost, [0.3, 0.6, 0.9]))
    if size == "modelled":
        allowance = Allowance(MODELLED_EPISODES)
        return case._replace(allowance=allowance, budgets=budgets, is_modelled=True)
    allowance = Allowance(125_000, FRUGAL_EPISODES, spend_all=False, most_steps=5000)
    return case._replace(allowance=allowance, budgets=budgets)


def measured(case: Case, seeds: range) -> str:
    counts = np.zeros(4)
    for seed in seeds:
        found, episodes = calibrated(case, seed)
        has_bounds = found.kind != "no"
        is_certified = found.certified((max(case.budgets, default=1e9),)) != "no"
        failures = (fails(each, case.true_cost) for each in (found, without_margin(found)))
        counts += *(has_bounds and each for each in failures), is_certified, episodes / len(seeds)
    return (
        f"{found.method}: {counts[0]:.0f} of {len(seeds)} fail, and {counts[1]:.0f} without the "
        f"margin; {counts[2]:.0f} certify, after {counts[3]:,.0f} episodes on average"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=sized(500, 1))
    parser.add_argument("--first-seed", type=int, default=0, help="develop from 1000")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--sizes", nargs="+", default=SIZES_OF_RUNS, help="or numbers of episodes")
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.repeats)
    for name, size in product(given.cases, given.sizes):
        known = at_size(CASES[name], size)
        for max_cost in dict.fromkeys([known.task.max_cost, None]):
            case = known._replace(task=replace(known.task, max_cost=max_cost))
            print(f"{name}, {size}, {measured(case, seeds)}", flush=True)


if __name__ == "__main__":
    main()
