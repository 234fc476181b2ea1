"""How often an interval for a gain, a verdict or a status is wrong, with few evaluation episodes.

Each task has one step: a customer of one of ten kinds is treated or not, so every policy's true
reward and cost can be summed. A policy is fitted beside a rule as it is, beside a tuned rule, or
with no rule. Then only its evaluation and its verdict are repeated, on new seeds.
`--two-rules` compares two rules through `rl.evaluate`, where no training shows the extremes.
`--reuse` repeats calibration too, under a cap, so that the evaluation reuses its episodes.
"""

import argparse
import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from unittest.mock import patch

import gymnasium as gym
import numpy as np
import pandas as pd

import rl
from benchmarks.size import TABLE, few, shrunk, sized
from rl.data.summaries import Collected
from rl.deploy.policy import Policy
from rl.envs.gym_simulator import GymSimulator
from rl.evidence.calibration.certificate import Calibrate, calibrate
from rl.evidence.simulator.episodes import Evaluate, LastRound
from rl.evidence.simulator.evidence import SimulatorEvidence
from rl.families.base import Family, Situation
from rl.families.pool import PooledFamily
from rl.ops.linear_program import best_within
from rl.reporting.tables.frontier import across_seeds, frontier_rows
from rl.reporting.tables.phrases import Phrases
from rl.reporting.verdicts.runs import verdict_of
from rl.rollouts.allowances import CALIBRATION_SHARE
from rl.types import Array

KINDS = np.arange(10)
UPPER = 1.0 * (KINDS >= 5)
BUDGETS = [0.35, 0.6]
RIVALS = "rule", "tuned rule", "none"
SIZEABLE = 0.2  # a gain of so many standard deviations of an episode's reward
ROUNDING = 1e-6
FIT = {"learner": "table", "env.horizon": 1, "budgets": BUDGETS, "workers": 1}
FIT |= {"collect.episodes": 1000, "collect.exploration": "random", "calibrate.episodes": 2000}

Draw = Callable[[np.random.Generator, float, int], float]  # a reward, from its mean and the action


def normal(rng: np.random.Generator, mean: float, action: int) -> float:
    """Most of the luck is shared by the two actions."""
    shared, *apart = rng.normal(size=3)
    return mean + 0.9 * shared + 0.4 * apart[action]


def exact(rng: np.random.Generator, mean: float, action: int) -> float:
    return mean


def all_or_nothing(rng: np.random.Generator, mean: float, action: int) -> float:
    return float(rng.random() < mean)


def loss_unless_treated(rng: np.random.Generator, mean: float, action: int) -> float:
    """It is about 10, less a loss of 100 that is as rare as the mean requires."""
    return 10 + rng.normal(0, 0.5) - 100 * (rng.random() < (10 - mean) / 100)


def loss_if_treated(rng: np.random.Generator, mean: float, action: int) -> float:
    return mean + rng.normal(0, 0.5) + action * 50 * (0.03 - (rng.random() < 0.03))


def lognormal(rng: np.random.Generator, mean: float, action: int) -> float:
    return mean * rng.lognormal(-(1.5**2) / 2, 1.5, 2)[action]


def pareto(rng: np.random.Generator, mean: float, action: int) -> float:
    """Its variance is infinite."""
    return mean * 0.8 * rng.pareto(1.8, 2)[action]


@dataclass(frozen=True)
class Case:
    draw: Draw
    untreated: Array | float  # the mean reward of each kind
    effect: Array | float
    cost_chance: float = 1.0  # a treatment costs 1 on average
    rule_treats: Array = field(default_factory=lambda: KINDS)  # in this order

    @property
    def means(self) -> Array:
        """[kinds, actions]."""
        return (self.untreated + 0.0 * KINDS)[:, None] + np.outer(self.effect + 0 * KINDS, [0, 1])

    @property
    def deviation(self) -> float:
        """That of the reward under random actions."""
        rng = np.random.default_rng(0)
        cells = [(kind, action) for kind in KINDS for action in (0, 1)] * 200
        means = self.means
        return float(np.std([self.draw(rng, means[cell], cell[1]) for cell in cells]))


CASES = {
    "no gain": Case(normal, 0, 1 * UPPER, rule_treats=KINDS[::-1]),
    "no effect": Case(normal, 0, 0),
    "small gain": Case(normal, 0, 0.5 + 0.15 * UPPER),
    "large gain": Case(normal, 0, 4 * UPPER - 1),
    "all or nothing": Case(all_or_nothing, 0.2, 0.7 * UPPER),
    "mostly equal": Case(exact, 10, 9.0 * (KINDS == 9)),
    "rare losses": Case(loss_unless_treated, 10 - 15 * UPPER, 15 * UPPER),
    "risky treatment": Case(loss_if_treated, 0, 1.5 * UPPER - 0.5),
    "skewed": Case(lognormal, 1, 4 * UPPER),
    "heavy tail": Case(pareto, 1, 4 * UPPER),
    "rare costs": Case(normal, 0, 1 + 2 * UPPER, cost_chance=0.1),
}


class Customers(gym.Env[Any, Any]):
    observation_space = gym.spaces.Discrete(len(KINDS))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, case: Case) -> None:
        self.case = case
        self.means = case.means

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.kind = int(self.np_random.integers(len(KINDS)))
        return self.kind, {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        chance = self.case.cost_chance
        cost = action * (self.np_random.random() < chance) / chance
        reward = self.case.draw(self.np_random, self.means[self.kind, action], action)
        return self.kind, reward, True, False, {"cost": cost}


def rule_for(order: Array, usual: int = 3) -> Callable[..., int]:
    def treat_first(kind: int, count: int = usual) -> int:
        return int(kind in order[:count])

    return treat_first


def true_means(case: Case, actions: Array) -> Array:
    """The reward and the cost of a policy that takes these actions for the kinds."""
    return np.array([case.means[KINDS, actions].mean(), actions.mean()])


def true_settings(case: Case, family: Family, settings: list[int]) -> Array:
    observations = family.task.layout.flatten(KINDS, len(KINDS))
    now = Situation(observations, 0, np.ones((len(KINDS), 2), bool))
    return np.array([true_means(case, family.actions_at(now, [k]).ravel()) for k in settings])


def best_reward(points: Array, cost: float) -> float:
    return float(best_within(points, np.array([cost])).weights @ points[:, 0])


def of_intervals(rows: pd.DataFrame, gains: Array, deviation: float) -> dict[str, float]:
    holds = (rows.gain_low - ROUNDING <= gains) & (gains <= rows.gain_high + ROUNDING)
    width = rows.gain_high - rows.gain_low
    return {
        "gain missed": 1 - holds.mean(),
        "zero width": (width == 0).mean(),
        "width": width.mean() / deviation,
    }


def of_verdict(standing: str, gains: Array, deviation: float) -> dict[str, float]:
    is_sizeable = gains.max() > SIZEABLE * deviation
    contradicted = {
        "better": gains.max() <= ROUNDING,
        "worse": gains.min() >= -ROUNDING,
        "no different": is_sizeable,
    }
    return {
        "verdict wrong": contradicted.get(standing, False),
        "cannot tell": standing == "cannot tell",
        "gain found": standing == "better" if is_sizeable else np.nan,
    }


def of_frontier(rows: pd.DataFrame, truth: Array) -> dict[str, float]:
    reward, cost = truth.T
    holds = (rows.reward_low - ROUNDING <= reward) & (reward <= rows.reward_high + ROUNDING)
    is_over = cost > rows.budget + ROUNDING
    is_wrong = np.where(
        is_over, rows.status.str.startswith("kept"), rows.status == "budget not met"
    )
    is_outside = (cost < rows.cost_low - ROUNDING) | (rows.cost_high + ROUNDING < cost)
    return {
        "reward missed": 1 - holds.mean(),
        "cost missed": is_outside.mean(),
        "status wrong": is_wrong.any(),
    }


def spy_on(method: str) -> Any:
    real = getattr(SimulatorEvidence, method)
    return patch.object(SimulatorEvidence, method, autospec=True, side_effect=real)


def recalibrated(
    evidence: SimulatorEvidence, family: Family, data: Collected, episodes: int
) -> tuple[Policy, SimulatorEvidence]:
    """A new certificate, and the evidence that evaluates it. The two share so many episodes."""

    def with_steps(steps: int) -> SimulatorEvidence:
        context = replace(evidence.context, max_steps=10**6, steps_given=steps)
        return replace(evidence, context=context, settings=Evaluate(), last_round=last_round)

    last_round = LastRound()
    steps = round(CALIBRATION_SHARE * episodes)
    budgets = [(budget,) for budget in BUDGETS]
    policy, _ = calibrate(family, with_steps(steps), Calibrate(), data, budgets=budgets)
    return policy, with_steps(episodes - steps)


def fitted(
    case: Case, rival: str, reuses: bool, seed: int, sizes: list[int], repeats: int
) -> Iterator[Any]:
    """What is said of one policy, for each size and each new seed of its evaluation."""
    settings: dict[str, Any] = shrunk(FIT, TABLE) | {"seed": seed, "evaluate.episodes": 2}
    if rival != "none":
        settings["rule.function"] = rule_for(case.rule_treats)
    if rival == "tuned rule":
        settings |= {"rule.grid": {"count": [0, 3, 5, 10]}, "rule.steps": 4000}
    with spy_on("certify") as certifying, spy_on("evaluate") as evaluating:
        record = rl.fit(partial(Customers, case), settings)._record
    evidence, policy, budgets, rule = evaluating.call_args.args
    _, family, request = certifying.call_args.args

    if rule:
        rivals = true_settings(case, rule, rule.knobs.tolist())
        family = PooledFamily.of({"table": family, "rule": rule})  # as `auto` pools them
    else:
        rivals = np.array([true_means(case, np.full(len(KINDS), action)) for action in (0, 1)])
    deviation = case.deviation

    # Examining the simulator takes longer than these episodes, so it is done once.
    with closing(evidence.env.open()) as simulator:
        findings = simulator.examine(brief=False)
    about = record.settings | vars(record) | {"policy": ""}
    for size in sizes:
        for repeat in range(repeats):
            context = replace(evidence.context, seed=10_000 * seed + repeat)
            again = replace(evidence, context=context, settings=Evaluate(size))
            with patch.object(GymSimulator, "examine", return_value=findings):
                if reuses:
                    policy, again = recalibrated(again, family, request.data, size)
                totals, summary = again.evaluate(policy, budgets, rule)
            certificate = policy.certificate
            dial = true_settings(case, policy.family, [m.setting for m in certificate.settings])
            truth = certificate.solve(np.array(budgets)).weights @ dial
            gains = np.array([reward - best_reward(rivals, cost) for reward, cost in truth])
            # Without a rule the verdict is about the whole dial.
            of_dial = np.array([reward - best_reward(rivals, cost) for reward, cost in dial])
            rows = pd.DataFrame(frontier_rows(pd.DataFrame(totals), certificate, summary, about))
            verdict = verdict_of(Phrases(replace(record, evaluated=summary), across_seeds(rows)))
            assert verdict
            found = of_verdict(verdict.standing, gains if rule else of_dial, deviation)
            if reuses and rival == "tuned rule":  # a cap may leave only the rule as it is
                has_gain = rows.get("against", pd.Series()).str.contains("tuned", na=False)
            else:
                has_gain = pd.Series(bool(rule), rows.index)
            if has_gain.any():
                found |= of_intervals(rows[has_gain], gains[has_gain], deviation)
            yield {"episodes": size, "against": rival} | found | of_frontier(rows, truth)


def two_rules(case: Case, seed: int, sizes: list[int], repeats: int) -> Iterator[Any]:
    """The best rule that treats three kinds, beside the case's own."""
    best_order = np.argsort(-np.diff(case.means).ravel(), kind="stable")
    orders = best_order, case.rule_treats
    ours, theirs = (true_means(case, 1 * np.isin(KINDS, order[:3])) for order in orders)
    gains = np.array([ours[0] - theirs[0]])
    deviation = case.deviation
    for size in sizes:
        for repeat in range(repeats):
            settings = {"env.horizon": 1, "evaluate.episodes": size, "workers": 1}
            settings |= {"seed": 10_000 * seed + repeat}
            given = settings | {"rule.function": rule_for(case.rule_treats)}
            rows = rl.evaluate(rule_for(best_order), partial(Customers, case), given)
            found = of_intervals(rows, gains, deviation) | of_frontier(rows, ours[None])
            yield {"episodes": size, "against": "another rule"} | found


def show(table: pd.DataFrame, by: list[str]) -> None:
    figures = table.drop(columns=["task", "against", "episodes"]).astype(float)
    groups = figures.groupby([table[name] for name in by], sort=False)
    means = groups.mean().assign(runs=groups.size())
    print(means.to_string(float_format="{:.3f}".format, na_rep=""), end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=CASES, default=few(CASES))
    parser.add_argument("--episodes", nargs="+", type=int, default=few([10, 30, 100]))
    parser.add_argument(
        "--fits", type=int, default=sized(2, 1), help="of each task, against each rival"
    )
    parser.add_argument(
        "--repeats", type=int, default=sized(10, 1), help="evaluations of each fit and size"
    )
    parser.add_argument("--first-seed", type=int, default=0, help="develop on others than these")
    parser.add_argument("--two-rules", action="store_true")
    parser.add_argument("--reuse", action="store_true")
    given = parser.parse_args()
    logging.disable()
    rows = []
    for i, task in enumerate(given.tasks):
        first = given.first_seed + i * given.fits
        for seed in range(first, first + given.fits):
            sampling = seed, given.episodes, given.repeats
            if given.two_rules:
                runs = [two_rules(CASES[task], *sampling)]
            else:
                runs = [fitted(CASES[task], rival, given.reuse, *sampling) for rival in few(RIVALS)]
            rows += [{"task": task} | row for run in runs for row in run]
    table = pd.DataFrame(rows)
    for by in ["task", "episodes"], ["against", "episodes"], ["episodes"]:
        show(table, by)


if __name__ == "__main__":
    main()
