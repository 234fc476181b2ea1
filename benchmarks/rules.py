"""A user's rule: tuned alone, beside `auto`, and in the verdict.

The tasks are those of benchmarks/operations.py, and a rule's ranges run over its grid there.
Policies are judged as in benchmarks/long_episodes.py.
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import gymnasium as gym
import numpy as np
import optuna
import pandas as pd

from benchmarks.long_episodes import NEEDS, Row, fitted, fuel, on_dial, operation, played
from benchmarks.operations import OPERATIONS, rule_means, tuned_rule
from benchmarks.running import mapped, runnable
from benchmarks.size import MPPO, RULE, few, sized
from rl.envs import user_code
from rl.learners.mppo.settings import MppoTuning
from rl.learners.rule.tuner import RuleTuner
from rl.learners.tuning.in_simulator import GENERATIONS
from rl.learners.tuning.search import Candidates, search
from rl.ops.mixture import upper_hull
from rl.types import Array

FUEL_BUDGETS = [3.0, 6.0, 9.0, 12.0, 16.0, 24.0]
FEW_STEPS = {"rule.steps": 200_000, "learner.steps": 440_000}  # half of what mppo takes alone


def rule_of(name: str) -> dict[str, Any]:
    model = OPERATIONS[name].model_type
    return {"rule.function": model.rule, "rule.ranges": model.ranges()}


def tuned(name: str, seed: int) -> Row:
    return operation(name, rule_of(name) | {"seed": seed, "learner": "rule"}, RULE)


def beside(name: str, seed: int) -> Row:
    return operation(name, rule_of(name) | {"seed": seed}, RULE | MPPO)


def few_steps(name: str, seed: int) -> Row:
    """Tuning's steps count as training's."""
    return operation(name, rule_of(name) | FEW_STEPS | {"seed": seed}, RULE | MPPO)


def fewer_without(name: str, seed: int) -> Row:
    return operation(name, {"learner.steps": 1_000_000, "seed": seed})


def lander(name: str, seed: int) -> Row:
    """Below the heuristic's own fuel, the rule is its mixture with never firing."""
    from gymnasium.envs.box2d.lunar_lander import heuristic

    env = gym.make("LunarLander-v3")
    rule = partial(heuristic, argparse.Namespace(unwrapped=argparse.Namespace(continuous=False)))
    settings = {"env.cost": fuel, "rule.function": rule, "budgets": FUEL_BUDGETS, "seed": seed}
    policy, row = fitted("LunarLander-v3", settings)
    own = on_dial(env, fuel, policy, FUEL_BUDGETS, 150)
    ends = [played(env, fuel, partial(lambda f, _: f, f), 300, 10**6) for f in (lambda _: 0, rule)]
    cost, reward = np.mean(ends, axis=1).T
    found = {"reward": own[..., 1].mean(1), "error": own[..., 1].std(1) / 150**0.5}
    found |= {"spent": own[..., 0].mean(1), "rule": np.interp(FUEL_BUDGETS, cost, reward)}
    return {key: each.round(1).tolist() for key, each in found.items()} | row


def searches(name: str, seed: int) -> Row:
    """The lead of our search and of Optuna's two, with equal episodes in the batched model."""
    model = OPERATIONS[name].model_type()
    ranges = {key: tuple(ends) for key, ends in model.ranges().items()}
    episodes = MppoTuning.steps_per_root_of_horizon / model.horizon**0.5

    def means(candidates: Candidates, count: float, luck: int) -> Array:
        return rule_means(model, candidates, sized(int(count), 2), 1000 * seed + luck)

    def measure(candidates: Candidates, i: int) -> Array:
        return means(candidates, episodes / len(GENERATIONS) / len(candidates), i)[:, ::-1]

    def by_optuna(sampler: Any, trials: int) -> Candidates:
        def objective(trial: optuna.Trial) -> Any:
            one = {key: trial.suggest_float(key, *ends) for key, ends in ranges.items()}
            return tuple(means([one], episodes / trials, 0)[0])

        study = optuna.create_study(directions=["minimize", "maximize"], sampler=sampler)
        study.optimize(objective, sized(trials, 2))
        return [each.params for each in study.best_trials]

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = RuleTuner(user_code.InMemory.of(type(model).rule), ranges).space()
    budgets, rng = [(b,) for b in model.budgets], np.random.default_rng(seed)
    found = {"ours": search(space, measure, GENERATIONS, budgets, rng)[0]}
    for trials in 100, 300:
        found[f"TPE {trials}"] = by_optuna(optuna.samplers.TPESampler(seed=seed), trials)
    found["NSGA-II 300"] = by_optuna(optuna.samplers.NSGAIISampler(seed=seed), 300)
    theirs, leads = np.interp(model.budgets, *tuned_rule(model).T), {}
    for key, candidates in found.items():
        kept = upper_hull(*means(candidates, 300, 98).T)
        points = means([candidates[k] for k in kept], 2000, 99)
        cost, reward = points[upper_hull(*points.T)].T
        own = np.interp(model.budgets, cost, reward, left=theirs[0] - np.ptp(theirs))
        leads[key] = round(float((own - theirs).mean() / np.ptp(theirs)), 3)
    return leads


Part = Callable[[str, int], Row]
PARTS: dict[str, tuple[Part, tuple[str, ...]]] = {
    each.__name__: (each, tuple(OPERATIONS)) for each in (tuned, beside, searches)
}
PARTS |= {each.__name__: (each, ("Autoscale",)) for each in (few_steps, fewer_without)}
PARTS["lander"] = lander, ("LunarLander",)


def measured(part: str, name: str, seed: int) -> Row:
    row = {"part": part, "task": name, "seed": seed} | PARTS[part][0](name, seed)
    print(row, flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=few(PARTS))
    parser.add_argument("--tasks", nargs="+", default=few([*OPERATIONS, "LunarLander"]))
    parser.add_argument(
        "--seeds", nargs="+", type=int, default=few([6, 7, 8]), help="develop from 100"
    )
    given = parser.parse_args()
    every = product(runnable(given.parts, NEEDS), given.tasks, given.seeds)
    cases = [(part, name, seed) for part, name, seed in every if name in PARTS[part][1]]
    print(pd.DataFrame(mapped(measured, cases)).round(3).to_string())


if __name__ == "__main__":
    main()
