"""A model of each step's reward, cost and end, for tasks whose episodes end by luck.

An end by luck wipes out all that was still to come, which makes it the loudest noise in a Bellman
target. Its probability is far easier to learn than a value, since it does not depend on the clock
or the policy. So a small model predicts each step's reward, cost and end, and targets use those.
"""

import numpy as np

from rl.learners.problem import Problem
from rl.models.features import CLOCK_INPUTS, blocks
from rl.models.network import Architecture, Network, initial_weights
from rl.models.schedule import decay, minibatches
from rl.models.training import OptimizerSettings, trainer_for
from rl.types import Array

HIDDEN, BATCH_SIZE, LEARNING_RATE = (32, 32), 256, 5e-3  # set by hand on slot filling
FOLDS = 4
ODD, REAL = 6, 2.5  # in standard errors: a time step's mean error, and a correlation


def before_horizon(problem: Problem) -> Array:
    """The rows before the last time step, where an end is never due to the horizon."""
    return (problem.batch.step < problem.features.steps - 1) | problem.batch.task.continuing


def expected_outcomes(
    problem: Problem, rows: Array, weight_decay: float, updates: int, rng: np.random.Generator
) -> Array:
    """Every transition's expected reward, costs and end, as learned from `rows`."""
    batch, early = problem.batch, before_horizon(problem)
    rows = problem.draw(rows[early[rows]], updates * BATCH_SIZE, 0, rng)
    happened = np.column_stack([batch.reward, batch.cost, batch.ended])
    expected, unseen = np.zeros(happened.shape, np.float32), happened.copy()
    for fold in np.array_split(rng.permutation(rows), min(FOLDS, len(rows))):
        seen = np.setdiff1d(rows, fold) if len(fold) < len(rows) else rows
        own = _predictions(problem, seen, happened[seen], weight_decay, updates, rng)
        expected += own / min(FOLDS, len(rows))
        unseen[fold] = own[fold]

    usual_squares = np.zeros(happened.shape, np.float32)
    for action in np.unique(batch.action):
        tried, own_rows = rows[batch.action[rows] == action], batch.action == action
        known = happened[tried := tried if len(tried) else rows]
        # An outcome that is pure luck gets its mean, since a policy would chase any noise in it.
        varied = (expected[own_rows] - expected[tried].mean(axis=0)) * _trust(known, unseen[tried])
        # An action that never had a cost must not get a small one, which a large λ would chase.
        expected[own_rows] = (known.mean(axis=0) + varied).clip(known.min(0), known.max(0))
        usual_squares[own_rows] = np.square(known - unseen[tried]).mean(axis=0)

    # The model has no clock, so it would erase what is paid only at some time step.
    expected[~early, -1] = happened[~early, -1]
    timed = _at_odd_times(errors := happened - expected, problem.features.time(batch.step))
    paid_last = np.square(errors[~early]).sum(axis=0) > 1.5 * usual_squares[~early].sum(axis=0)
    np.copyto(expected, happened, where=timed[:, None] | (~early[:, None] & paid_last))
    return expected


def _predictions(
    problem: Problem,
    rows: Array,
    outcomes: Array,
    weight_decay: float,
    updates: int,
    rng: np.random.Generator,
) -> Array:
    """For every transition, by one network that learns the `outcomes` of these rows."""
    batch, features, actions = problem.batch, problem.features, len(problem.batch.task.actions)

    def inputs(at: Array | slice) -> Array:
        return features(batch.observation[at], batch.step[at])[:, :-CLOCK_INPUTS].copy()

    centre, spread, count = outcomes.mean(axis=0), outcomes.std(axis=0), outcomes.shape[1]
    shape = Architecture(
        features.width - CLOCK_INPUTS, HIDDEN, count * (actions + 1), "silu", features.images
    )
    descent = OptimizerSettings("adamw", weight_decay, "mse", problem.device)
    trainer = trainer_for(initial_weights(shape, rng, last_gain=0.0), descent, shape, actions)
    targets = ((outcomes - centre) / np.where(spread > 0, spread, 1)).astype(np.float32)
    batches = minibatches(len(rows), updates, BATCH_SIZE, rng)
    trainer.fit(
        (inputs(rows), batch.action[rows], targets), batches, LEARNING_RATE * decay(updates)
    )
    network, expected = Network(shape, trainer.arrays()), np.empty((len(batch), count), np.float32)
    for at in blocks(len(batch), max(features.width, shape.outputs, *HIDDEN)):
        heads = network(inputs(at)).reshape(-1, actions + 1, count)
        own = heads[np.arange(len(heads)), batch.action[at]]
        expected[at] = (own + heads[:, -1]) * spread + centre
    return expected


def _trust(outcomes: Array, predicted: Array) -> Array:
    """For each column, from 0 to 1: how far beyond luck the predictions follow unseen outcomes."""
    own, theirs = (each - each.mean(axis=0) for each in (outcomes, predicted))
    spreads = own.std(axis=0) * theirs.std(axis=0)
    errors = (own * theirs).sum(axis=0) / np.where(spreads > 0, spreads, np.inf) / len(own) ** 0.5
    return 1 - (REAL / np.maximum(errors, REAL)) ** 2


def _at_odd_times(errors: Array, time: Array) -> Array:
    """The rows of the time steps at which the errors are far from a mean of zero."""
    counts = np.maximum(np.bincount(time), 1)
    means = np.array([np.bincount(time, column) for column in errors.T]) / counts
    is_odd = np.abs(means) > ODD * errors.std(axis=0)[:, None] / counts**0.5 + 1e-9
    return is_odd.any(axis=0)[time]
