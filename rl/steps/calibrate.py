"""Measure each knob setting on episodes that it did not learn from, and certify a dial."""

from dataclasses import replace
from functools import partial

import numpy as np

from rl.data.costs import as_costs
from rl.data.summaries import Calibrated, Collected
from rl.data.task import Task
from rl.envs.base import Environment
from rl.evaluation.certificate import calibration
from rl.evaluation.certificate.assumptions import REMEMBERS
from rl.evaluation.certificate.calibration import Calibrate
from rl.evaluation.episodes import EpisodeEvaluator, predictions
from rl.evaluation.off_policy.continuous import rough_certificate
from rl.evaluation.off_policy.estimates import estimated_certificate
from rl.logs.settings import Offline
from rl.logs.splitting import Splits
from rl.ops.bellman import COSTS
from rl.ops.seeds import derive
from rl.policy.dial import Certificate
from rl.policy.families.base import Family
from rl.policy.families.conditioned import ConditionedFamily
from rl.policy.families.pool import PooledFamily, keeping, members_of
from rl.policy.players import at_random, at_setting
from rl.policy.policy import Policy
from rl.policy.runner import Runner
from rl.progress import Progress
from rl.steps.allowances import steps_for
from rl.steps.context import Context
from rl.types import Array

EPISODES_WITHOUT_COST = 100  # for each setting, where there is nothing to bound
# One actor for continuous actions calibrates within its training steps, if they allow so many.
FEWEST_EPISODES = 100
PLAYED = "reward", "cost", "steps"
RANDOM_SHARE, RANDOM_EPISODES = 0.01, 50  # they show what counts as a large reward or cost


def calibrate(
    family: Family, env: Environment, settings: Calibrate, data: Collected, context: Context
) -> tuple[Policy, Calibrated]:
    """In a simulator. By default, the most episodes that it plays follow the training `data`."""
    task, labels = family.task, [family.label(setting) for setting in range(len(family.knobs))]
    with Runner(env, context.workers) as runner:
        max_steps = steps_for("calibration", context.max_steps, runner.task)
        allowance = settings.allowance(data.episodes, env.batched, max_steps, task.cost_count)
        if family.task.max_cost == 0 and not settings.episodes:
            most = min(allowance.episodes, EPISODES_WITHOUT_COST * len(labels))
            allowance = replace(allowance, episodes=most)
        length = data.transitions / data.episodes
        if isinstance(members_of(family)[0], ConditionedFamily) and not settings.episodes:
            horizon = runner.task.horizon or length
            max_steps = min(
                max_steps, max(data.steps or data.transitions, FEWEST_EPISODES * horizon)
            )
            allowance = replace(allowance, max_steps=max_steps)
        progress = Progress("episodes at most", int(1 / allowance.share(1, length)))
        evaluator = EpisodeEvaluator(
            runner, context.gamma, context.gamma_c, context.checkpoints, progress, task.risk
        )

        def play(round_name: str, setting: int, count: int, steps: float) -> Array:
            totals = evaluator.measure(
                f"{round_name} {setting}",
                partial(at_setting, family, setting),
                count,
                derive(context.seed, "calibrate", round_name),
                steps,
                predictor=partial(predictions, family, setting),
            )
            return np.column_stack(
                [*(totals[key] for key in PLAYED), totals["predicted"][:, COSTS]]
            )

        tries = np.clip(
            RANDOM_SHARE / allowance.share(1, runner.task.horizon or length), 1, RANDOM_EPISODES
        )
        seed = derive(context.seed, "calibrate", "random")
        random = evaluator.measure("random", at_random(runner.task.actions), int(tries), seed)
        found = calibration.calibrate(
            play,
            labels,
            replace(allowance, max_steps=max_steps - random["steps"].sum()),
            family.task,
            settings.confidence,
            np.hstack([random[key].mean(axis=0) for key in PLAYED]),
            context.gamma_c,
            as_costs(task.risk.of(data.worst_cost)) if task.risk else data.worst_cost,
            list(filter(family.never_costs, range(len(labels)))),
        )
        certificate = replace(found.certificate, gamma=context.gamma)
        if runner.remembers and family.task.max_cost != 0:
            certificate = replace(certificate, kind="no", caveats=(REMEMBERS, *certificate.caveats))
    means = np.array([totals.mean(axis=0) for totals in found.totals if len(totals)])
    episodes = len(random["steps"]) + sum(map(len, found.totals))
    summary = _summary(means, task, episodes, int(random["steps"].sum()) + found.steps)
    return _without_losers(family, certificate), summary


def calibrate_on_logs(
    family: Family, splits: Splits, confidence: float, context: Context
) -> tuple[Policy, Calibrated]:
    training, held_out = splits
    discounts = context.gamma, context.gamma_c
    if isinstance(only := members_of(family)[0], ConditionedFamily):
        updates = min(Offline.updates, len(held_out))
        certificate, means = rough_certificate(only, held_out, discounts, updates, context.seed)
    else:
        certificate, means = estimated_certificate(
            family, training, held_out, discounts, confidence
        )
    summary = _summary(means, family.task, held_out.episodes, len(held_out))
    return _without_losers(family, replace(certificate, gamma=context.gamma)), summary


def _summary(means: Array, task: Task, episodes: int, steps: int) -> Calibrated:
    costs = tuple(map(as_costs, means[:, 1 : 1 + task.cost_count]))
    return Calibrated(costs, tuple(means[:, 0].tolist()), episodes, steps)


def _without_losers(family: Family, certificate: Certificate) -> Policy:
    """Of a pool, only the members that the certificate names are kept."""
    if not isinstance(family, PooledFamily):
        return Policy(family, certificate)
    kept, number = keeping(family, (m.setting for m in certificate.settings))
    settings = tuple(
        replace(
            m,
            setting=number[m.setting],
            label=kept.label(number[m.setting]),
            learner=family.owner(m.setting)[0],
        )
        for m in certificate.settings
    )
    fallback = number[certificate.fallback]
    return Policy(kept, replace(certificate, settings=settings, fallback=fallback))
