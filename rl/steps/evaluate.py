"""Measure what each budget buys, on fresh episodes of a simulator.

The table has the columns `dial`, `budget`, `reward` and `cost`. The calibrated dial is the
policy. The raw dial trusts the network's own estimate of the cost, and is there for comparison.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from rl.data.summaries import Baseline, Evaluated, RandomPolicy, Reference
from rl.envs.base import Environment
from rl.evaluation.episodes import EpisodeEvaluator
from rl.evaluation.exact import Solver
from rl.ops.seeds import derive
from rl.policy.checks import check_max_cost
from rl.policy.families.q_values import with_q_values
from rl.policy.players import ScriptedPlayer, at_random, on_raw_dial
from rl.policy.policy import Policy, on_dial
from rl.policy.runner import Runner
from rl.progress import Progress
from rl.steps.context import Context
from rl.types import Array

RAW_SHARE = 0.25  # of the calibrated dial's episodes, since the raw one is only a comparison
RANDOM_EPISODES = 1000  # enough for the baseline of the learning-curve metrics


def evaluate(
    policy: Policy, env: Environment, budgets: list[float], episodes: int, context: Context
) -> tuple[dict[str, Array], Evaluated]:
    """The table has a row for each episode."""
    gamma, gamma_c = context.gamma, context.gamma_c
    dials = {"calibrated": (partial(on_dial, policy), episodes)}
    if family := with_q_values(policy.family):
        dials["raw"] = partial(on_raw_dial, family), max(2, int(RAW_SHARE * episodes))
    # All budgets share one stream, so a budget's numbers don't depend on which others are run.
    seed, parts = derive(context.seed, "evaluate"), []
    with Runner(env, context.workers) as runner:
        tries, each = min(episodes, RANDOM_EPISODES), sum(count for _, count in dials.values())
        progress = Progress(
            "episodes", tries + len(budgets) * each + len(env.baselines()) * episodes
        )
        evaluator = EpisodeEvaluator(runner, gamma, gamma_c, context.checkpoints, progress)
        random = evaluator.measure("random", at_random(runner.task.actions), tries, seed)
        baselines = tuple(_baselines(env, evaluator, episodes, seed))
        for dial, (strategy, count) in dials.items():
            for budget in budgets:
                name, at_budget = f"{dial} {budget}", partial(strategy, budget)
                totals = evaluator.measure(name, at_budget, count, seed, policy.autoencoder)
                check_max_cost(runner.task.max_cost, totals["cost"])
                parts.append(
                    {"dial": np.full(count, dial), "budget": np.full(count, budget)} | totals
                )
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    reward, cost = random["reward"], random["cost"]
    chance = RandomPolicy(float(reward.mean()), float(reward.min()), float(cost.mean()))
    reference, warnings = _reference(env, gamma, gamma_c), policy.certificate.caveats
    return columns, Evaluated(reference, None, warnings, chance, baselines, runner.task.max_cost)


def _baselines(
    env: Environment, evaluator: EpisodeEvaluator, episodes: int, seed: int
) -> Iterator[Baseline]:
    for name, script in env.baselines().items():
        totals = evaluator.measure(name, partial(ScriptedPlayer, script), episodes, seed)
        reward, cost = (
            (float(totals[key].mean()), float(totals[key].std(ddof=1) / episodes**0.5))
            for key in ("reward", "cost")
        )
        yield Baseline(name, *reward, *cost)


def _reference(env: Environment, gamma: float, gamma_c: float) -> Reference | None:
    if model := env.model():
        cost, reward = Solver(model, gamma, gamma_c).frontier()
        return Reference("optimum", tuple(cost.tolist()), tuple(reward.tolist()))
    return env.reference() if gamma == gamma_c == 1 else None
