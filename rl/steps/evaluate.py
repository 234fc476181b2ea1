"""Measure what each budget buys, on fresh episodes of a simulator.

The table has the columns `dial`, `budget`, `reward` and `cost`. The calibrated dial is the
policy. The raw dial trusts the network's own estimate of the cost, and is there for comparison.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rl.data.summaries import Baseline, Corner, Evaluated, RandomPolicy, Reference
from rl.data.task import Task
from rl.envs.base import Environment
from rl.evaluation.certificate.sample_sizes import LEAST_EPISODES
from rl.evaluation.episodes import EpisodeEvaluator, Predictor, predictions
from rl.evaluation.exact import Solver
from rl.learners.constant import MAX_CONSTANTS
from rl.ops.bellman import REWARD
from rl.ops.seeds import derive, stream
from rl.policy.checks import check_max_cost
from rl.policy.families.constant import ConstantFamily
from rl.policy.families.q_values import with_q_values
from rl.policy.players import ScriptedPlayer, Strategy, at_random, at_setting, on_raw_dial
from rl.policy.policy import Policy
from rl.policy.runner import Runner
from rl.progress import Progress
from rl.steps.allowances import steps_for
from rl.steps.context import Context
from rl.types import Array

Totals = dict[str, Array]

# Shares of `evaluate.episodes`, for policies that are only there for comparison.
RAW_SHARE, RANDOM_SHARE, CONSTANTS_SHARE, UNUSED_SHARE = 0.1, 0.3, 0.4, 0.2
MOST_FOR_BASELINES = 4000
RANDOM = "random actions"


class _Trial(NamedTuple):
    strategy: Strategy
    episodes: float
    predictor: Predictor | None = None


def evaluate(
    policy: Policy, env: Environment, budgets: list[float], episodes: int, context: Context
) -> tuple[Totals, Evaluated]:
    """The table has a row for each episode.

    A budget only draws one of a few settings as an episode starts, so all budgets share each
    setting's episodes. A budget's numbers do not depend on which others are run.
    """
    certificate, family, seed = policy.certificate, policy.family, derive(context.seed, "evaluate")
    used = set(np.concatenate(certificate.mixture(np.array(budgets, float))[:2]).tolist())
    on_dial = {certificate.fallback, *(m.setting for m in certificate.corners)}
    trials: dict[tuple[str, object], _Trial] = {
        ("setting", k): _Trial(
            partial(at_setting, family, k),
            episodes * (1 if k in used else UNUSED_SHARE),
            partial(predictions, family, k),
        )
        for k in sorted(on_dial)
    }
    with Runner(env, context.workers) as runner:
        trials |= {("simple", name): each for name, each in _simple(runner.task, episodes).items()}
        for name, script in env.baselines().items():
            trials["scripted", name] = _Trial(partial(ScriptedPlayer, script), episodes)
        if valued := with_q_values(family):
            for budget in budgets:
                trials["raw", budget] = _Trial(
                    partial(on_raw_dial, valued, budget), RAW_SHARE * episodes
                )
        played = _played(trials, runner, policy, seed, context)
    check_max_cost(runner.task.max_cost, np.concatenate([t["cost"] for t in played.values()]))

    def of_kind(kind: str) -> dict[Any, Totals]:
        return {name: totals for (own, name), totals in played.items() if own == kind}

    def summaries(kind: str) -> tuple[Baseline, ...]:
        return tuple(Baseline.of(n, t["reward"], t["cost"]) for n, t in of_kind(kind).items())

    settings, corners = of_kind("setting"), []
    for k, totals in settings.items():
        predicted = float(totals.pop("predicted")[:, REWARD].mean())
        measured = Baseline.of(family.label(k), totals["reward"], totals["cost"])
        comparable = np.isfinite(predicted) and not family.task.continuing
        corners.append(Corner(measured, predicted if comparable else None))
    parts = [_rows("calibrated", b, _drawn(policy, b, settings, seed)) for b in budgets]
    parts += [_rows("raw", budget, totals) for budget, totals in of_kind("raw").items()]
    reward, cost = (played["simple", RANDOM][key] for key in ("reward", "cost"))
    summary = Evaluated(
        _reference(env, context.gamma, context.gamma_c),
        warnings=certificate.caveats,
        chance=RandomPolicy(float(reward.mean()), float(reward.min()), float(cost.mean())),
        baselines=summaries("scripted"),
        max_cost=runner.task.max_cost,
        simple=summaries("simple"),
        corners=tuple(corners),
        best_return=max(float(totals["reward"].max()) for totals in played.values()),
        steps=sum(int(totals["steps"].sum()) for totals in played.values()),
    )
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, summary


def _simple(task: Task, episodes: int) -> dict[str, _Trial]:
    """Random actions, and the constant ones. Of many actions it takes some at even spaces."""
    episodes = min(episodes, MOST_FOR_BASELINES)
    trials = {RANDOM: _Trial(at_random(task.actions), RANDOM_SHARE * episodes)}
    if not task.actions.continuous:
        actions = np.unique(np.linspace(0, len(task.actions) - 1, MAX_CONSTANTS).round())
        family, each = ConstantFamily(task, actions.astype(int)), episodes / len(actions)
        for k in family.knobs.tolist():
            trials[family.label(k)] = _Trial(partial(at_setting, family, k), CONSTANTS_SHARE * each)
    return trials


def _played(
    trials: dict[tuple[str, object], _Trial],
    runner: Runner,
    policy: Policy,
    seed: int,
    context: Context,
) -> dict[tuple[str, object], Totals]:
    """Under a cap on steps each gets its share, and the last ones are left out if none remain."""
    counts = [max(LEAST_EPISODES, int(trial.episodes)) for trial in trials.values()]
    progress, played = Progress("episodes", sum(counts)), {}
    evaluator = EpisodeEvaluator(
        runner, context.gamma, context.gamma_c, context.checkpoints, progress
    )
    left = steps_for("evaluation", context.max_steps, runner.task)
    least = LEAST_EPISODES * (runner.task.horizon or 0)
    for i, ((kind, name), trial) in enumerate(trials.items()):
        if left < least:
            break
        spare = max(0, left - least * (len(counts) - i))
        steps = least + spare * counts[i] / sum(counts[i:])
        autoencoder = policy.autoencoder if kind in ("setting", "raw") else None
        played[kind, name] = totals = evaluator.measure(
            f"{kind} {name}", trial.strategy, counts[i], seed, steps, autoencoder, trial.predictor
        )
        left -= totals["steps"].sum()
    return played


def _drawn(policy: Policy, budget: float, settings: dict[int, Totals], seed: int) -> Totals:
    """Episode i of a budget is episode i of the setting that the dial draws for it."""
    (low,), (high,), _ = policy.certificate.mixture(np.array([budget], float))
    count = min(len(settings[k]["steps"]) for k in (low, high))
    drawn = policy.certificate.draw(np.full(count, budget), stream(seed, "dial").random(count))
    return {
        key: np.where(drawn == low, column[:count], settings[high][key][:count])
        for key, column in settings[low].items()
    }


def _rows(dial: str, budget: float, totals: Totals) -> Totals:
    count = len(totals["steps"])
    return {"dial": np.full(count, dial), "budget": np.full(count, budget)} | totals


def _reference(env: Environment, gamma: float, gamma_c: float) -> Reference | None:
    if model := env.model():
        cost, reward = Solver(model, gamma, gamma_c).frontier()
        return Reference("optimum", tuple(cost.tolist()), tuple(reward.tolist()))
    return env.reference() if gamma == gamma_c == 1 else None
