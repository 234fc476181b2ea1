"""Playing a saved policy and the simulator's rule on the same fresh episodes, in a plain loop.

The rule's parameters are tuned by Optuna, with as many episodes as the fit's cores could have
played in its time if they did nothing else. The rule then gets its best setting within each budget.
"""

import inspect
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import optuna
import pandas as pd

import rl
from benchmarks.real_simulators.hastening import hastened
from benchmarks.running import interval
from rl.types import Array

JUDGING_SEED = 1_000_000
TUNING_SEED = 2_000_000
TRIALS = 60  # at most; each has at least two episodes
MOST_TRIAL_EPISODES = 300

Decide = Callable[[Any, dict[str, Any], Any], Any]  # from the observation, info and simulator
Start = Callable[[int], Decide]  # from an episode's seed


def totals(env: Any, start: Start, first_seed: int, episodes: int) -> Array:
    """[episodes, 2]: each one's reward and cost."""
    found = np.zeros((episodes, 2))
    for seed, total in enumerate(found, first_seed):
        observation, info = env.reset(seed=seed)
        decide = start(seed)
        is_over = False
        while not is_over:
            action = decide(observation, info, env.simulator)
            observation, reward, terminated, truncated, info = env.step(action)
            total += reward, float(np.sum(info["cost"]))
            is_over = terminated or truncated
    return found


def policy_at(policy: Any, budget: float, seed: int) -> Decide:
    actor = policy.start(budget, seed)
    return lambda observation, info, env: actor.act(observation, info=info, env=env)


def rule_with(rule: Any, parameters: dict[str, Any], seed: int) -> Decide:
    names = inspect.signature(rule).parameters

    def decide(observation: Any, info: dict[str, Any], env: Any) -> Any:
        extras = {name: value for name, value in (("info", info), ("env", env)) if name in names}
        return rule(observation, **extras, **parameters)

    return decide


def tuned_trials(
    env: Any, rule: Any, ranges: dict[str, Any], episodes: float, seed: int
) -> list[tuple[dict[str, Any], float, float]]:
    """Each trial's parameters, mean reward and mean cost. The first has the rule's own."""
    if not ranges:
        return [({}, 0.0, 0.0)]
    each = int(np.clip(episodes / TRIALS, 2, MOST_TRIAL_EPISODES))

    @cache
    def means(*values: float) -> tuple[float, ...]:
        start = partial(rule_with, rule, dict(zip(ranges, values, strict=True)))
        return tuple(totals(env, start, TUNING_SEED + 1000 * seed, each).mean(axis=0))

    def objective(trial: optuna.Trial) -> tuple[float, ...]:
        suggest: Any = {int: trial.suggest_int, float: trial.suggest_float}
        return means(*(suggest[type(ends[0])](name, *ends) for name, ends in ranges.items()))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed)
    study = optuna.create_study(directions=["maximize", "minimize"], sampler=sampler)
    study.enqueue_trial({name: inspect.signature(rule).parameters[name].default for name in ranges})
    study.optimize(objective, min(TRIALS, int(episodes / each)))
    return [(trial.params, trial.values[0], trial.values[1]) for trial in study.trials]


def judged(name: str, seed: int, folder: Path, episodes: int, cpu_seconds: float) -> pd.DataFrame:
    """A row for each budget, with 95% intervals. `lead` is the paired difference in reward."""
    glue = import_module(f"{__package__}.{name}")
    rule = glue.SETTINGS["rule.function"]
    saved = folder / "result"
    policy = rl.load_policy(saved / pd.read_csv(saved / "frontier.csv").policy[0], rule=rule)
    env = rl.make_env(glue.SOURCE, glue.SETTINGS)
    began = process_time()
    totals(env, partial(rule_with, rule, {}), TUNING_SEED, 2)
    affordable = 2 * cpu_seconds / (process_time() - began)

    @cache
    def rule_totals(trial: int) -> Array:
        return totals(env, partial(rule_with, rule, trials[trial][0]), JUDGING_SEED, episodes)

    rows = []
    by_mixture: dict[Any, Array] = {}  # budgets with no certificate all play the same
    with hastened(name):
        trials = tuned_trials(env, rule, glue.SETTINGS.get("rule.ranges", {}), affordable, seed)
        for budget in glue.SETTINGS["budgets"]:
            ranks = [(max(cost, budget), -reward, cost) for _, reward, cost in trials]
            best = ranks.index(min(ranks))
            lottery = policy.certificate.lottery((budget,))
            mixture = tuple((each.setting, weight) for each, weight in lottery)
            if mixture not in by_mixture:
                start = partial(policy_at, policy, budget)
                by_mixture[mixture] = totals(env, start, JUDGING_SEED, episodes)
            ours = by_mixture[mixture]
            theirs = rule_totals(best)
            figures = {"reward": ours[:, 0], "cost": ours[:, 1]}
            figures |= {"rule's reward": theirs[:, 0], "rule's cost": theirs[:, 1]}
            figures["lead"] = ours[:, 0] - theirs[:, 0]
            row = {"budget": budget, "certified": policy.certified(budget)}
            row |= {column: interval(pd.Series(values)) for column, values in figures.items()}
            parameters = {key: round(value, 2) for key, value in trials[best][0].items()}
            rows.append(row | {"rule's parameters": parameters})
    return pd.DataFrame(rows)
