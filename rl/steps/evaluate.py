"""Measure what each budget buys, on fresh episodes of a simulator.

The table has the columns `dial`, `budget`, `reward` and `cost`, with a `budget.NAME` and a
`cost.NAME` for each of several costs. The calibrated dial is the policy.
The raw dial trusts the network's own estimate of the cost, and is there for comparison.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rl.data.costs import Costs, as_costs, by_cost
from rl.data.risk import Risk
from rl.data.summaries import Baseline, Corner, Evaluated, RandomPolicy, Reference
from rl.data.task import Task
from rl.envs.base import Environment
from rl.evaluation.certificate.sample_sizes import LEAST_EPISODES
from rl.evaluation.episodes import EpisodeEvaluator, Predictor, predictions
from rl.evaluation.exact import Solver, limited_frontier
from rl.learners.constant import MAX_CONSTANTS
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
MOST_FOR_BASELINES, MOST_IN_FULL = 4000, 14
RANDOM = "random actions"


class _Trial(NamedTuple):
    strategy: Strategy
    episodes: float
    predictor: Predictor | None = None


def evaluate(
    policy: Policy, env: Environment, budgets: list[Costs], episodes: int, context: Context
) -> tuple[Totals, Evaluated]:
    """The table has a row for each episode.

    A budget only draws one of a few settings as an episode starts, so all budgets share each
    setting's episodes. Without `max_steps`, a budget's numbers do not depend on the others.
    """
    certificate, family, seed = policy.certificate, policy.family, derive(context.seed, "evaluate")
    used = {m.setting for budget in budgets for m, _ in certificate.lottery(budget)}
    on_dial = {certificate.fallback, *(m.setting for m in certificate.corners)}
    # Several costs have many more settings, which together play no more than so many would.
    each = episodes * min(1, MOST_IN_FULL / len(on_dial))
    trials: dict[tuple[str, object], _Trial] = {
        ("setting", k): _Trial(
            partial(at_setting, family, k),
            each * (1 if k in used else UNUSED_SHARE),
            partial(predictions, family, k),
        )
        for k in sorted(on_dial)
    }
    with Runner(env, context.workers) as runner:
        trials |= {("simple", name): own for name, own in _simple(runner.task, episodes).items()}
        for name, script in env.baselines().items():
            trials["scripted", name] = _Trial(partial(ScriptedPlayer, script), episodes)
        if not certificate.costs and (valued := with_q_values(family)):
            for budget in np.ravel(budgets).tolist():
                trials["raw", budget] = _Trial(
                    partial(on_raw_dial, valued, budget), RAW_SHARE * episodes
                )
        played = _played(trials, runner, policy, seed, context)
    task = runner.task.under(family.task.risk) if family.task.risk else runner.task
    check_max_cost(task, np.concatenate([totals["cost"] for totals in played.values()]))

    def of_kind(kind: str) -> dict[Any, Totals]:
        return {name: totals for (own, name), totals in played.items() if own == kind}

    def summaries(kind: str) -> tuple[Baseline, ...]:
        return tuple(Baseline.of(n, t["reward"], t["cost"]) for n, t in of_kind(kind).items())

    settings, corners, counts = of_kind("setting"), [], {}
    for k, totals in settings.items():
        measured = Baseline.of(family.label(k), totals["reward"], totals["cost"])
        corners.append(Corner.of(measured, totals.pop("predicted"), task))
        if "action_counts" in totals:
            counts[k] = task.actions.tally(
                totals.pop("action_counts").sum(0) / len(totals["steps"])
            )
    parts = [_rows("calibrated", b, _drawn(policy, b, settings, seed), task) for b in budgets]
    parts += [_rows("raw", budget, totals, task) for budget, totals in of_kind("raw").items()]
    reward, cost = (played["simple", RANDOM][key] for key in ("reward", "cost"))
    summary = Evaluated(
        _reference(env, task.risk, budgets, context),
        warnings=certificate.caveats,
        chance=RandomPolicy(float(reward.mean()), float(reward.min()), as_costs(cost.mean(axis=0))),
        baselines=summaries("scripted"),
        max_cost=task.max_costs or task.max_cost,
        simple=summaries("simple"),
        corners=tuple(corners),
        action_counts=counts,
        costs=certificate.costs,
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
        runner,
        context.gamma,
        context.gamma_c,
        context.checkpoints,
        progress,
        policy.family.task.risk,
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


def _drawn(policy: Policy, budget: Costs, settings: dict[int, Totals], seed: int) -> Totals:
    """Episode i of a budget is episode i of the setting that the dial draws for it."""
    played = sorted(m.setting for m, _ in policy.certificate.lottery(budget))
    count = min(len(settings[k]["steps"]) for k in played)
    budgets, uniform = (
        np.full((count, *np.shape(budget)), budget),
        stream(seed, "dial").random(count),
    )
    drawn = np.searchsorted(played, policy.certificate.draw(budgets, uniform))
    return {
        key: np.stack([settings[k][key][:count] for k in played])[drawn, np.arange(count)]
        for key in settings[played[0]]
    }


def _rows(dial: str, budget: Costs, totals: Totals, task: Task) -> Totals:
    count = len(totals["steps"])
    first = {"dial": np.full(count, dial), "budget": np.full((count, *np.shape(budget)), budget)}
    return by_cost(first | totals, task.costs)


def _reference(
    env: Environment, risk: Risk | None, budgets: list[Costs], context: Context
) -> Reference | None:
    if not (model := env.model()):
        return env.reference() if context.gamma == context.gamma_c == 1 and not risk else None
    solver = Solver(model, context.gamma, context.gamma_c)
    if risk:
        found = limited_frontier(solver, risk)
    else:
        found = solver.frontier() if model.cost.ndim == 2 else solver.corners_for(budgets)
    return found and Reference("optimum", tuple(map(as_costs, found[0])), tuple(found[1].tolist()))
