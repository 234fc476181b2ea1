"""Finding the observed columns that no action affects, such as weather, prices and demand.

A model replays those from real episodes. Predicted, they drift into states that never occur.
"""

from collections.abc import Sequence

import numpy as np

from rl.data.transitions import Transitions
from rl.models.behaviour import fit_behaviour, probabilities
from rl.models.dynamics.inputs import StepInputs
from rl.models.dynamics.regressor import Examples, Regressor
from rl.models.dynamics.relevance import QUICK, Bar, helps
from rl.models.features import fit_features
from rl.ops.clusters import p_value_of_scores, partialled_out
from rl.types import Array

# Set by hand. They are low, since replaying a column that actions affect is the worse mistake.
# The second sees an action's usual effect beside rare jolts, such as collisions.
AFFECTED = Bar(0.03, 0.003), Bar(0.05, 0.003, quantile=0.8)
# A logged action follows from the columns, so it helps to predict even those that it cannot affect.
AFFECTED_IN_LOGS = Bar(0.15, 0.003), Bar(0.3, 0.003, quantile=0.8)
FALSE_ALARM_RATE = 1e-4  # of the test that then finds the slighter effects
LEAST_SHARE_OF_ERROR = 0.01  # in a long log, that test also finds what the two models lack alike
CLEARLY_AFFECTED = (Bar(0.3, 0.05),)  # what it takes to overrule the user


def exogenous_columns(batch: Transitions, twins: Array, rng: np.random.Generator) -> Array:
    """[columns]: which they are, going by the twins or, if those share no luck, by all the data.

    `twins` is [pairs, 2]: the numbers of episodes with the same seed, and different actions.
    """
    is_fixed = fixed_columns(batch)
    agrees = _twins_agree(batch, twins)
    if (agrees & ~is_fixed).any():
        return np.asarray(agrees | is_fixed)
    return _unexplained_by_actions(batch, np.ones_like(is_fixed), AFFECTED, rng)


def exogenous_in_logs(logs: Transitions, weights: Array, rng: np.random.Generator) -> Array:
    """[columns]: which they are, where no two episodes share their luck.

    Only what the observation does not explain of an action can show a slight effect. It is tested
    against what the observation does not explain of each column's change.
    """
    layout, features = logs.task.layout, fit_features(logs)
    step_inputs = StepInputs(logs.task, features)
    seen = features(logs.observation, logs.step)
    behaviour = fit_behaviour(logs, features, rng)
    is_continuous = logs.task.actions.continuous
    usual = behaviour(seen) if is_continuous else probabilities(behaviour, seen, logs.allowed)
    surprises = step_inputs.of_actions(logs.action) - usual
    examples = Examples(seen, layout.expand(logs.next_observation), layout.expand(logs.observation))
    changes = Regressor.fit(examples, QUICK, rng).predict(seen, examples.offsets, 0)[0]
    design = np.column_stack([seen, usual, np.ones(len(seen))])
    errors = examples.targets - changes
    p_values = p_value_of_scores(surprises, errors, design, weights, np.arange(len(seen)))
    without, beside = (
        partialled_out(errors, each, weights).var(axis=0)
        for each in (design, np.hstack([design, surprises]))
    )
    is_affected = p_values * len(p_values) < FALSE_ALARM_RATE
    is_affected &= without - beside > LEAST_SHARE_OF_ERROR * without
    is_candidate = np.ones(layout.width, bool)
    is_candidate[step_inputs.columns[is_affected]] = False
    is_candidate |= fixed_columns(logs)
    return _unexplained_by_actions(logs, is_candidate, AFFECTED_IN_LOGS, rng)


def unrefuted_columns(batch: Transitions, is_named: Array, rng: np.random.Generator) -> Array:
    """[columns]: those that the user named, less any that actions clearly affect.

    A model that replays such a column predicts real episodes well, so no later test would tell.
    """
    return _unexplained_by_actions(batch, is_named, CLEARLY_AFFECTED, rng)


def fixed_columns(batch: Transitions) -> Array:
    """[columns]: which follow the clock alike in every episode, or never change within one."""
    _, first_rows = np.unique(batch.step, return_index=True)
    usual = batch.next_observation[first_rows][batch.step]
    follows_the_clock = (batch.next_observation == usual).all(axis=0)
    return np.asarray(follows_the_clock | (batch.observation == batch.next_observation).all(axis=0))


def _twins_agree(batch: Transitions, twins: Array) -> Array:
    """[columns]: which changed, and in the same way for all twins, after their actions parted."""
    agrees = np.ones(batch.task.layout.width, bool)
    changes = ~agrees
    for pair in twins:
        one, other = (batch.take(batch.episode == number) for number in pair)
        steps = min(len(one), len(other))
        one, other = one.take(np.s_[:steps]), other.take(np.s_[:steps])
        differs = (one.action != other.action).reshape(steps, -1).any(axis=1)
        has_parted = np.logical_or.accumulate(differs)
        agrees &= (one.next_observation == other.next_observation).all(axis=0)
        changes |= (one.next_observation != one.observation)[has_parted].any(axis=0)
    return agrees & changes


def _unexplained_by_actions(
    batch: Transitions, is_candidate: Array, bars: Sequence[Bar], rng: np.random.Generator
) -> Array:
    """Drop each candidate that the action and the other columns help to predict, and repeat."""
    layout = batch.task.layout
    step_inputs = StepInputs(batch.task, fit_features(batch))
    inputs = step_inputs.of_steps(batch)
    before, after = layout.expand(batch.observation), layout.expand(batch.next_observation)
    columns = step_inputs.columns
    clock = np.arange(layout.inputs, step_inputs.features.width)
    is_exogenous, is_fixed = is_candidate.copy(), fixed_columns(batch)
    while (is_tested := (is_exogenous & ~is_fixed)[columns]).any():
        own = np.append(np.flatnonzero(is_exogenous[columns]), clock)
        examples = Examples(inputs[:, own], after[:, is_tested], before[:, is_tested])
        further = np.delete(inputs, own, axis=1)
        is_affected = helps(examples, further, batch.episode, bars, rng)
        if not is_affected.any():
            break
        is_exogenous[columns[is_tested][is_affected]] = False
    return is_exogenous
