"""How often certificates and intervals fail where the scenarios are a sample of a known population.

Each trial draws a new list, and calibrates and evaluates fixed doses as a run does. A scenario
scales the cost of a dose by one draw from the population, and its reward by another.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from gymnasium import spaces

from benchmarks.promise import CONFIDENCE, fails
from benchmarks.size import sized
from rl.data.context import Context
from rl.data.summaries import Collected
from rl.data.task import Task
from rl.deploy.policy import Policy
from rl.envs.base import Environment, Simulator, Step
from rl.envs.scenarios import Scenarios
from rl.envs.spaces import actions_of, layout_of
from rl.evidence.base import CalibrationRequest
from rl.evidence.simulator.episodes import Evaluate, LastRound
from rl.evidence.simulator.evidence import SimulatorEvidence
from rl.families.constant import ConstantFamily
from rl.ops.seeds import stream
from rl.reporting.tables.frontier import frontier_rows
from rl.types import Array

DOSES = np.array([0.1, 0.3, 1.0, 3.0])
RULE = len(DOSES)  # one more action, which earns 1 and costs as a dose of 1 does
BUDGETS = [(0.5,), (1.5,), (5.0,), (20.0,)]
NOISE = 0.5  # an episode's totals lie within this share of its scenario's means
ABOUT = dict.fromkeys(("trial", "env", "learner", "policy", "task", "seed"), "")
ABOUT |= dict.fromkeys(("gamma", "gamma_c"), "1")


class Population(NamedTuple):
    draw: Callable[[np.random.Generator, tuple[int, int]], Array]  # its mean is 1
    largest: float | None = None  # if it is given, so is `env.max_cost`


def lognormal(sigma: float) -> Population:
    return Population(lambda rng, shape: rng.lognormal(-(sigma**2) / 2, sigma, shape))


def two_kinds(share: float, times: float) -> Population:
    usual = 1 / (1 + share * (times - 1))
    return Population(lambda rng, shape: usual * np.where(rng.random(shape) < share, times, 1))


POPULATIONS = {
    "mild": lognormal(0.2),
    "skewed": lognormal(1.0),
    "very skewed": lognormal(1.5),
    "a fifth 3 times": two_kinds(0.2, 3),
    "a tenth 10 times": two_kinds(0.1, 10),
    "a tenth 10 times, max_cost": two_kinds(0.1, 10)._replace(largest=10 / 1.9),
}


@dataclass(frozen=True)
class Rule(ConstantFamily):
    kind = "usual dose"
    incumbent_setting = 0


@dataclass(frozen=True)
class Clinic(Environment):
    listed: Scenarios
    scales: Array  # [scenarios, 2]: of the reward and of the cost
    task: Task

    def open(self, render: bool = False) -> Simulator:
        return ClinicSimulator(self)


class ClinicSimulator(Simulator):
    capacity = 10_000

    def __init__(self, clinic: Clinic) -> None:
        self.task = clinic.task
        self.scenarios = clinic.listed
        self._all_scales = clinic.scales

    def choose_scenarios(self, scenarios: Array) -> None:
        self._scales = self._all_scales[scenarios]

    def reset(self, episodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
        self._luck = rng.uniform(1 - NOISE, 1 + NOISE, (episodes, 2))
        self._seen = np.zeros((episodes, 1), np.float32), np.ones((episodes, RULE + 1), bool)
        return self._seen

    def step(self, actions: Array) -> Step:
        dose = np.append(DOSES, 1.0)[actions]
        reward = np.where(actions == RULE, 1, dose**0.5 * self._scales[:, 0]) * self._luck[:, 0]
        cost = dose * self._scales[:, 1] * self._luck[:, 1]
        ended = np.ones(len(actions), bool)
        return Step(*self._seen, reward, cost[:, None], ended, ended)


class Case(NamedTuple):
    population: Population
    scenarios: int = 10
    episodes: int = 600  # of calibration
    as_world: bool = False  # a wrong `env.all_scenarios=true`, under which episodes are the units


def clinic_for(case: Case, seed: int) -> Clinic:
    scales = case.population.draw(stream(seed, "population"), (case.scenarios, 2))
    entries = [{"patient": each} for each in range(case.scenarios)]
    largest = case.population.largest
    max_cost = (largest * DOSES.max() * (1 + NOISE),) if largest else None
    layout = layout_of(spaces.Box(0, 1, (1,)))
    task = Task(layout, actions_of(spaces.Discrete(RULE + 1)), horizon=1, max_cost=max_cost)
    return Clinic(Scenarios(entries, [{}], case.as_world, seed), scales, task)


def trial(case: Case, seed: int) -> dict[str, float]:
    """What went wrong, and how much was certified. The intervals are the second budget's."""
    clinic = clinic_for(case, seed)
    task = clinic.task
    evaluate = Evaluate(episodes=max(2, case.episodes // len(DOSES)))
    evidence = SimulatorEvidence(task, Context(seed), clinic, evaluate, LastRound())
    family = ConstantFamily(task, np.arange(len(DOSES)))
    data = Collected(1, 1, ())
    request = CalibrationRequest(CONFIDENCE, case.episodes, data, budgets=BUDGETS)
    certificate, _ = evidence.certify(family, request)
    budget = BUDGETS[1]
    rule = Rule(task, np.array([RULE]))
    totals, evaluated = evidence.evaluate(Policy(family, certificate), [budget], rule)
    (row,) = frontier_rows(pd.DataFrame(totals), certificate, evaluated, ABOUT)

    lottery = certificate.lottery(budget)
    reward = sum(share * DOSES[m.setting] ** 0.5 for m, share in lottery)
    cost = sum(share * DOSES[m.setting] for m, share in lottery)
    truths = {"reward": reward, "cost": cost, "gain": reward - 1}
    boldest = max(certificate.settings, key=lambda m: m.setting)
    return {
        "fails": certificate.kind != "no" and fails(certificate, DOSES[:, None]),
        "certified": float(np.mean([certificate.certified(each) != "no" for each in BUDGETS])),
        "bound": boldest.cost_bound[0] / DOSES[boldest.setting],
    } | {
        name: not row[f"{name}_low"] <= truth <= row[f"{name}_high"]
        for name, truth in truths.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=sized(500, 1))
    parser.add_argument("--first-seed", type=int, default=0, help="develop from 1000")
    parser.add_argument("--populations", nargs="+", choices=POPULATIONS, default=list(POPULATIONS))
    parser.add_argument("--scenarios", type=int, default=10)
    parser.add_argument("--episodes", type=int, default=600, help="of calibration")
    parser.add_argument("--as-world", action="store_true", help="count episodes, which is wrong")
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.repeats)
    for name in given.populations:
        case = Case(POPULATIONS[name], given.scenarios, given.episodes, given.as_world)
        found = pd.DataFrame([trial(case, seed) for seed in seeds])
        shares = found.mean()
        print(
            f"{name}: {found.fails.sum()} of {len(seeds)} fail; {shares.certified:.0%} of budgets "
            f"are certified, and the median bound is {found.bound.median():.2f} times the true "
            f"cost; intervals miss the cost in {shares.cost:.1%}, the reward in "
            f"{shares.reward:.1%} and the gain in {shares.gain:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
