"""Tuning a rule with few episodes: the surrogate against evolution and against Optuna's TPE.

The tasks are those of benchmarks/operations.py. Each search keeps a few sets of parameters, whose
best mixtures are then judged on 1,000 new episodes. The lead is over the rule with its whole grid
searched, as a share of that one's span, so 0 is as good as the grid.
"""

import argparse
from itertools import product
from typing import Any

import numpy as np
import optuna
import pandas as pd

from benchmarks.operations import OPERATIONS, Operation, rule_means, tuned_rule
from benchmarks.running import mapped
from benchmarks.size import few, sized
from rl.envs import user_code
from rl.learners.rule.tuner import RuleTuner
from rl.learners.tuning.in_simulator import Schedule, by_evolution, by_surrogate
from rl.learners.tuning.search import Candidates, leading
from rl.learners.tuning.thompson import MOST_KEPT
from rl.ops.mixture import upper_hull
from rl.types import Array

JUDGING_SEED = 999


def ours(model: Operation, schedule: Schedule, seed: int) -> tuple[Candidates, Array]:
    def measure(candidates: Candidates, number: int) -> Array:
        count = max(1, int(schedule.round_episodes / len(candidates)))
        return rule_means(model, candidates, count, 1000 * seed + number)[:, ::-1]

    ranges = {key: tuple(ends) for key, ends in model.ranges().items()}
    space = RuleTuner(user_code.InMemory.of(type(model).rule), ranges).space()
    budgets = [(budget,) for budget in model.budgets]
    return schedule.searcher(space, measure, schedule.sizes, budgets, np.random.default_rng(seed))


def by_tpe(model: Operation, episodes: int, seed: int) -> tuple[Candidates, Array]:
    """Every trial plays the same episodes. There are two or, with episodes to spare, more."""
    each = max(2, episodes // 100)

    def objective(trial: optuna.Trial) -> Any:
        one = {key: trial.suggest_float(key, *ends) for key, ends in model.ranges().items()}
        return tuple(rule_means(model, [one], each, 1000 * seed)[0, ::-1])

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed)
    study = optuna.create_study(directions=["maximize", "minimize"], sampler=sampler)
    study.optimize(objective, episodes // each)
    return [each.params for each in study.trials], np.array([each.values for each in study.trials])


def best_rewards(name: str) -> Array:
    model = OPERATIONS[name].model_type()
    return np.interp(model.budgets, *tuned_rule(model).T)


def lead_of(model: Operation, best: Array, candidates: Candidates, means: Array) -> float:
    """A budget that no kept candidate meets loses the whole span."""
    kept = leading(means, MOST_KEPT, [(budget,) for budget in model.budgets])
    points = rule_means(model, [candidates[k] for k in kept], sized(1000, 4), JUDGING_SEED)
    cost, reward = points[upper_hull(*points.T)].T
    rewards = np.interp(model.budgets, cost, reward, left=-np.inf)
    return float(np.maximum((rewards - best) / np.ptp(best), -1).mean())


def trial(name: str, best: Array, episodes: int, seed: int) -> dict[str, Any]:
    model = OPERATIONS[name].model_type()
    found = {
        "surrogate": ours(model, by_surrogate(episodes), seed),
        "evolution": ours(model, by_evolution(episodes), seed),
        "TPE": by_tpe(model, episodes, seed),
    }
    leads = {search: lead_of(model, best, *each) for search, each in found.items()}
    return {"task": name, "episodes": episodes} | leads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=OPERATIONS, default=few(OPERATIONS))
    parser.add_argument("--episodes", nargs="+", type=int, default=sized([30, 100, 400], [12]))
    parser.add_argument("--seeds", nargs="+", type=int, default=few(range(5)))
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    tasks = [(name, best_rewards(name)) for name in given.only]
    cases = [(*task, *rest) for task, *rest in product(tasks, given.episodes, given.seeds)]
    table = pd.DataFrame(mapped(trial, cases, given.jobs))
    print(table.groupby(["task", "episodes"], sort=False).mean().round(2).to_string())


if __name__ == "__main__":
    main()
