"""Each step's past, as running sums of its episode's earlier actions, and whether that matters."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rl.data.transitions import Transitions
from rl.models.dynamics.inputs import StepInputs
from rl.models.dynamics.regressor import Examples, Regressor
from rl.models.dynamics.relevance import QUICK
from rl.ops.clusters import p_value_of_scores, partialled_out
from rl.types import Array

# Set by hand on the logs of benchmarks/log_kinds.
DECAYS = 0.7, 0.98
MOST_ACTIONS = 8
MOST_INPUTS = 120
STEPS_FOR_EACH_SUM = 10
LEAST_NOISE = 0.1  # as a share of the variance
LEAST_EFFECT = 0.003  # likewise
SIGNIFICANT = 12.0  # a chi-square, which says which of the outcomes it was
FALSE_ALARM_RATE = 0.005


class Trace(NamedTuple):
    """The steps of one action, whose errors the past predicts."""

    action: int | None  # None stands for all continuous ones
    rows: Array
    past: Array  # what their inputs leave unexplained of it


def past_actions(batch: Transitions, logs: Transitions) -> Array:
    """[n, sums]. Of many discrete actions, only those that are commonest in the `logs` count."""
    if batch.task.actions.continuous:
        terms = batch.action[:, :MOST_ACTIONS]
    else:
        terms = batch.action[:, None] == _commonest(logs)
    added = np.tile(terms, len(DECAYS)).astype(np.float32)
    decays = np.repeat(DECAYS, terms.shape[1]).astype(np.float32)
    sums = np.zeros_like(added)
    rows, goes_on = np.flatnonzero(batch.step == 0), ~batch.last
    while len(rows := rows[goes_on[rows]] + 1):
        sums[rows] = decays * sums[rows - 1] + added[rows - 1]
    return sums


def traces(
    logs: Transitions, past: Array, inputs: Array, errors: Array, weights: Array
) -> Iterator[Trace]:
    """Where the `past` predicts the [n, columns] errors beyond luck, and beyond the inputs."""
    actions = [None] if logs.task.actions.continuous else _commonest(logs).tolist()
    for action in actions if errors.size else ():
        rows = np.arange(len(logs)) if action is None else np.flatnonzero(logs.action == action)
        if len(rows) <= STEPS_FOR_EACH_SUM * past.shape[1]:
            continue
        design = np.column_stack([inputs[rows, -MOST_INPUTS:], np.ones(len(rows))])
        given = design, weights[rows]
        p_values = p_value_of_scores(past[rows], errors[rows], *given, logs.episode[rows])
        if p_values.min() * len(p_values) * len(actions) < FALSE_ALARM_RATE:
            yield Trace(action, rows, partialled_out(past[rows], *given))


def past_actions_matter(
    logs: Transitions, inputs: StepInputs, weights: Array, rng: np.random.Generator
) -> bool:
    """Whether they predict a step's reward or cost, beyond all that the step itself shows.

    A slight effect is enough, since it adds up over an episode.
    """
    seen = np.hstack([inputs.of_steps(logs), inputs.of_next_observations(logs)])
    examples = Examples.of(seen, logs.signals)
    errors = examples.targets - Regressor.fit(examples, QUICK, rng).predict(seen, 0.0, 0)[0]
    variance = examples.targets.var(axis=0)
    for _, rows, past in traces(logs, past_actions(logs, logs), seen, errors, weights):
        own = errors[rows]
        explained = (past @ np.linalg.lstsq(past, own, rcond=1e-4)[0]).var(axis=0)
        # Where the step all but determines an outcome, the past may only predict a network's error.
        is_noisy = own.var(axis=0) > LEAST_NOISE * variance
        is_large = explained > np.maximum(LEAST_NOISE * own.var(axis=0), LEAST_EFFECT * variance)
        if (is_large | (is_noisy & (explained * len(rows) > SIGNIFICANT * own.var(axis=0)))).any():
            return True
    return False


def _commonest(logs: Transitions) -> Array:
    return np.argsort(-np.bincount(logs.action), kind="stable")[:MOST_ACTIONS]
