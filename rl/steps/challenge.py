"""A short trial of the learner that `auto` passed over, which trains in full only if it leads.

Neither fitted values nor `mppo` is best on every task, and the length of an episode only hints at
which is. A learner that leads after a fraction of its training is very likely the better one.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rl.data.checkpoints import Checkpoints
from rl.data.context import Context
from rl.data.costs import Costs
from rl.data.risk import Risk
from rl.data.summaries import Collected
from rl.data.task import Task
from rl.envs.base import Environment
from rl.evidence.simulator.episodes import mean_totals
from rl.families.base import Family
from rl.families.parts import parts_of
from rl.learners.base import BatchLearner
from rl.learners.exploration.rounds import Collect
from rl.learners.fitted.mftq import Mftq
from rl.learners.mppo.learner import Mppo
from rl.learners.mppo.settings import usual_steps
from rl.logs.settings import Offline
from rl.ops.bellman import COSTS, REWARD
from rl.ops.linear_program import ParametricProgram
from rl.ops.seeds import derive
from rl.rollouts.runner import Runner
from rl.steps.collect import collect
from rl.steps.fit import fit, fit_online
from rl.types import Array

log = logging.getLogger(__name__)

# Set by hand on the tasks of benchmarks/long_episodes.py.
TRIAL_SHARE, TRIAL_ROUNDS, TRIAL_UPDATES = 0.1, 3, 3000
SETTINGS_COMPARED, STEPS_COMPARED, LEAST_EPISODES = 9, 40_000, 8


def challenge(
    favourite: Family,
    name: str,
    explorer: BatchLearner,
    env: Environment,
    context: Context,
    risk: Risk,
    budgets: Sequence[Costs],
) -> tuple[Family | None, Collected]:
    """The family of the challenger, `mppo` or `mftq`, unless it is dropped, and what it took."""

    def trained(is_trial: bool) -> tuple[Family, Collected]:
        steps = int(usual_steps(task) * (TRIAL_SHARE if is_trial else 1))
        # Only the full training is long enough to be worth its checkpoints.
        own = replace(context, checkpoints=Checkpoints()) if is_trial else context
        if name == Mppo.name:
            learner = Mppo(steps=steps, evaluations=1)
            found, experience = fit_online(learner, env, own, risk=risk, budgets=budgets)
            return found.family, experience.collected
        exploring, fitted = Collect(min(Collect.episodes, steps // length + 1)), Mftq()
        if is_trial:
            exploring, fitted = replace(exploring, rounds=TRIAL_ROUNDS), Mftq(updates=TRIAL_UPDATES)
        batch, collected = collect(env, exploring, explorer, own)
        return fit(fitted, batch, Offline(), own, risk=risk).family, collected

    task: Task = favourite.task
    length = task.horizon or 1000
    trial, collected = trained(True)
    episodes = max(LEAST_EPISODES, STEPS_COMPARED // (2 * SETTINGS_COMPARED * length))
    with Runner(env, context.workers) as runner:
        theirs, ours = (
            mean_totals(
                runner, each, _some_settings(each), episodes, derive(context.seed, "trial"), context
            )
            for each in (favourite, trial)
        )
    steps = (collected.steps or 0) + round(episodes * (theirs[:, -1].sum() + ours[:, -1].sum()))
    if not leads(ours[:, :-1], theirs[:, :-1], budgets):
        log.info("%s does not lead after a short trial, and is dropped", name)
        return None, replace(collected, steps=steps)
    log.info("%s leads after a short trial, and trains in full", name)
    family, collected = trained(False)
    return family, replace(collected, steps=steps + (collected.steps or 0))


def leads(ours: Array, theirs: Array, budgets: Sequence[Costs]) -> bool:
    """Whether our mean totals give more reward than theirs, on average over the budgets."""
    both = np.vstack([ours, theirs])
    costs = both[ParametricProgram.of(both).corners, COSTS]
    wanted = np.array(budgets) if budgets else np.linspace(costs.min(0), costs.max(0), 11)
    rewards = []
    for points in ours, theirs:
        weights, _, excess = ParametricProgram.of(points).solve(wanted)
        # A budget that is not met is worth no more than the worst policy of all.
        rewards.append(np.where(excess.any(1), both[:, REWARD].min(), weights @ points[:, REWARD]))
    return bool(np.mean(rewards[0] - rewards[1]) > 1e-3 * np.ptp(both[:, REWARD]))


def _some_settings(family: Family) -> Array:
    """Some from each pooled learner, and most from the largest."""
    sizes = np.array([len(part.knobs) for part in parts_of(family)])
    counts = np.maximum(2, SETTINGS_COMPARED * sizes // sizes.sum())
    each = map(np.linspace, sizes.cumsum() - sizes, sizes.cumsum() - 1, counts)
    return np.unique(np.concatenate(list(each)).round().astype(int))
