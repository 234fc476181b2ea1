"""Finding the observed columns that no action affects, such as weather, prices and demand.

A model replays those from real episodes. Predicted, they drift into states that never occur.
"""

from collections.abc import Sequence

import numpy as np

from rl.data.transitions import Transitions
from rl.models.dynamics.inputs import StepInputs
from rl.models.dynamics.regressor import Examples
from rl.models.dynamics.relevance import Bar, helps
from rl.models.features import fit_features
from rl.types import Array

# Set by hand. They are low, since replaying a column that actions affect is the worse mistake.
# The second sees an action's usual effect beside rare jolts, such as collisions.
AFFECTED = Bar(0.03, 0.003), Bar(0.05, 0.003, quantile=0.8)
CLEARLY_AFFECTED = (Bar(0.3, 0.05),)  # what it takes to overrule the user


def exogenous_columns(batch: Transitions, twins: Array, rng: np.random.Generator) -> Array:
    """[columns]: which they are, going by the twins or, if those share no luck, by all the data.

    `twins` is [pairs, 2]: the numbers of episodes with the same seed, and different actions.
    """
    is_fixed = _is_fixed(batch)
    agrees = _twins_agree(batch, twins)
    if (agrees & ~is_fixed).any():
        return np.asarray(agrees | is_fixed)
    return _unexplained_by_actions(batch, np.ones_like(is_fixed), AFFECTED, rng)


def unrefuted_columns(batch: Transitions, is_named: Array, rng: np.random.Generator) -> Array:
    """[columns]: those that the user named, less any that actions clearly affect.

    A model that replays such a column predicts real episodes well, so no later test would tell.
    """
    return _unexplained_by_actions(batch, is_named, CLEARLY_AFFECTED, rng)


def _is_fixed(batch: Transitions) -> Array:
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
    is_exogenous, is_fixed = is_candidate.copy(), _is_fixed(batch)
    while (is_tested := (is_exogenous & ~is_fixed)[columns]).any():
        own = np.append(np.flatnonzero(is_exogenous[columns]), clock)
        examples = Examples(inputs[:, own], after[:, is_tested], before[:, is_tested])
        further = np.delete(inputs, own, axis=1)
        is_affected = helps(examples, further, batch.episode, bars, rng)
        if not is_affected.any():
            break
        is_exogenous[columns[is_tested][is_affected]] = False
    return is_exogenous
