"""`uplift` for logs of several steps in which an action's effects soon fade.

Each step is then a decision of its own. One multiplier holds for them all, which shares an
episode's budget among its steps.
"""

from dataclasses import dataclass, replace

import numpy as np

from rl.learners.base import Fit
from rl.learners.declarations import Takes
from rl.learners.problem import Problem
from rl.learners.uplift.learner import Uplift
from rl.ops.clusters import p_value_of_scores, partialled_out

# Set by hand. An effect lasts if it is still there after so many steps, beyond luck and by so much.
LAG = 3
FALSE_ALARM_RATE = 1e-3
LEAST_SHARE_OF_VARIANCE = 0.005
MOST_STEPS = 50_000
MOST_INPUTS = 120


@dataclass(frozen=True)
class StepwiseUplift(Uplift):
    takes = Uplift.takes | Takes.SEVERAL_STEPS

    def fit_batch(self, problem: Problem) -> Fit:
        steps = problem.batch
        task = replace(steps.task, horizon=1, continuing=False, max_cost=None)
        observation = steps.observation.copy()
        observation[:, steps.time_stamps] = 0  # as for networks, the date must not matter
        rows = replace(
            steps,
            observation=observation,
            task=task,
            episode=np.arange(len(steps)),
            step=np.zeros(len(steps), int),
            ended=np.ones(len(steps), bool),
            unit=steps.episode if steps.unit is None else steps.unit,
        )
        fit = super().fit_batch(replace(problem, batch=rows, models=None))
        return fit._replace(family=replace(fit.family, task=steps.task))


def effects_fade(problem: Problem) -> bool:
    """Whether an action predicts nothing of a few steps later, beyond what its observation does."""
    batch, features = problem.batch, problem.features
    if features.width + len(batch.task.actions) > MOST_INPUTS:
        return False
    lag = min(LAG, batch.longest - 1)
    rows = np.flatnonzero(batch.step >= lag)[:MOST_STEPS]
    now, later = batch.take(rows - lag), batch.take(rows)
    design = np.column_stack([features(now.observation, now.step), np.ones(len(now))])
    actions = np.eye(len(batch.task.actions))[now.action]
    following = np.hstack([features.scaler(later.observation), later.reward[:, None]])
    weights = problem.modelling.deconfounding.weights(batch)[rows - lag]
    p_values = p_value_of_scores(actions, following, design, weights, now.episode)
    without, beside = (
        partialled_out(following, each, weights).var(axis=0)
        for each in (design, np.hstack([design, actions]))
    )
    is_sizeable = without - beside > LEAST_SHARE_OF_VARIANCE * without
    return not (is_sizeable & (p_values * len(p_values) < FALSE_ALARM_RATE)).any()
