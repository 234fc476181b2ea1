"""Measure each knob setting on episodes that it did not learn from, and certify a dial."""

from dataclasses import replace
from functools import partial

import numpy as np

from rl.data.summaries import Calibrated, Collected
from rl.envs.base import Environment
from rl.evaluation.certificate import calibration
from rl.evaluation.certificate.assumptions import REMEMBERS
from rl.evaluation.certificate.calibration import Calibrate
from rl.evaluation.episodes import EpisodeEvaluator
from rl.evaluation.off_policy.estimates import estimated_certificate
from rl.logs.splitting import Splits
from rl.ops.seeds import derive
from rl.policy.families.base import Family
from rl.policy.players import at_setting
from rl.policy.policy import Policy
from rl.policy.runner import Runner
from rl.progress import Progress
from rl.steps.context import Context
from rl.types import Array

EPISODES_WITHOUT_COST = 100  # for each setting, where there is nothing to bound


def calibrate(
    family: Family, env: Environment, settings: Calibrate, data: Collected, context: Context
) -> tuple[Policy, Calibrated]:
    """In a simulator. By default, the number of episodes follows that of the training `data`."""
    labels, steps = _labels(family), []
    episodes = settings.total(data.episodes, data.transitions / data.episodes, env.batched)
    if family.task.max_cost == 0 and not settings.episodes:
        episodes = min(episodes, EPISODES_WITHOUT_COST * len(labels))
    with Runner(env, context.workers) as runner:
        progress = Progress("episodes", episodes)
        evaluator = EpisodeEvaluator(
            runner, context.gamma, context.gamma_c, context.checkpoints, progress
        )

        def play(round_name: str, setting: int, count: int) -> Array:
            name, strategy = f"{round_name} {setting}", partial(at_setting, family, setting)
            totals = evaluator.measure(
                name, strategy, count, derive(context.seed, "calibrate", name)
            )
            steps.append(int(totals["steps"].sum()))
            return np.column_stack([totals["reward"], totals["cost"]])

        found = calibration.calibrate(
            play,
            labels,
            episodes,
            family.task,
            settings.confidence,
            context.gamma_c,
            data.worst_cost,
        )
        certificate = replace(found.certificate, gamma=context.gamma)
        if runner.remembers and family.task.max_cost != 0:
            certificate = replace(certificate, kind="no", caveats=(REMEMBERS, *certificate.caveats))
    reward, cost = np.array([totals.mean(axis=0) for totals in found.totals]).T.tolist()
    summary = Calibrated(tuple(cost), tuple(reward), sum(map(len, found.totals)), sum(steps))
    return Policy(family, certificate), summary


def calibrate_on_logs(
    family: Family, splits: Splits, confidence: float, context: Context
) -> tuple[Policy, Calibrated]:
    discounts = context.gamma, context.gamma_c
    certificate, means = estimated_certificate(family, *splits, discounts, confidence)
    reward, cost = means.T.tolist()
    summary = Calibrated(tuple(cost), tuple(reward), splits.held_out.episodes, len(splits.held_out))
    return Policy(family, replace(certificate, gamma=context.gamma)), summary


def _labels(family: Family) -> list[str]:
    return [family.label(setting) for setting in range(len(family.knobs))]
