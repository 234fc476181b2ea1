"""A model of each step's reward, cost and end, for tasks whose episodes end by chance.

An end by chance wipes out all that was still to come, which makes it the loudest noise in a Bellman
target. Its probability is far easier to learn than a value, since it does not depend on the clock
or the policy. So a small model predicts each step's reward, cost and end, and targets use those.
"""

import numpy as np

from rl.learners.fitted.tuning import FittedTuning
from rl.learners.problem import Problem
from rl.models.features import CLOCK_INPUTS, blocks
from rl.models.network import Architecture, Network, initial_weights
from rl.models.schedule import decay, minibatches
from rl.models.training import OptimizerSettings, trainer_for
from rl.types import Array


def before_horizon(problem: Problem) -> Array:
    """[transitions]: those before the last time step, where an end is never due to the horizon."""
    return (problem.batch.step < problem.features.steps - 1) | problem.batch.task.continuing


def observed_outcomes(problem: Problem) -> Array:
    """[transitions, 2 + costs]: each one's reward, costs and end."""
    batch = problem.batch
    return np.column_stack([batch.reward, batch.cost, batch.ended])


def expected_outcomes(
    problem: Problem,
    rows: Array,
    weight_decay: float,
    updates: int,
    tuning: FittedTuning,
    rng: np.random.Generator,
) -> Array:
    """[transitions, 2 + costs]: each one's expected reward, costs and end, learned from `rows`."""
    batch = problem.batch
    is_early = before_horizon(problem)
    rows = problem.draw(rows[is_early[rows]], updates * tuning.outcome_batch_size, 0, rng)
    observed = observed_outcomes(problem)

    expected = np.zeros(observed.shape, np.float32)
    out_of_fold = observed.copy()
    folds = min(tuning.outcome_folds, len(rows))
    for fold in np.array_split(rng.permutation(rows), folds):
        training = np.setdiff1d(rows, fold) if len(fold) < len(rows) else rows
        predicted = _predictions(
            problem, training, observed[training], weight_decay, updates, tuning, rng
        )
        expected += predicted / folds
        out_of_fold[fold] = predicted[fold]

    usual_squares = np.zeros(observed.shape, np.float32)
    for action in np.unique(batch.action):
        took_it = batch.action == action
        tried = rows[took_it[rows]] if took_it[rows].any() else rows
        seen = observed[tried]
        # An outcome that is pure noise gets its mean, since a policy would chase any error in it.
        shrinkage = _shrinkage(seen, out_of_fold[tried], tuning.real_correlation)
        deviation = (expected[took_it] - expected[tried].mean(axis=0)) * shrinkage
        # An action that never had a cost must not get a small one, which a large λ would chase.
        expected[took_it] = (seen.mean(axis=0) + deviation).clip(seen.min(0), seen.max(0))
        usual_squares[took_it] = np.square(seen - out_of_fold[tried]).mean(axis=0)

    # The model has no clock, so it would erase what is paid only at some time step.
    is_last = ~is_early
    expected[is_last, -1] = observed[is_last, -1]
    errors = observed - expected
    is_at_odd_time = _at_odd_times(errors, problem.features.time(batch.step), tuning.odd_time_error)
    last_squares = np.square(errors[is_last]).sum(axis=0)
    is_paid_last = last_squares > tuning.odd_last_step_ratio * usual_squares[is_last].sum(axis=0)
    np.copyto(expected, observed, where=is_at_odd_time[:, None] | (is_last[:, None] & is_paid_last))
    return expected


def _predictions(
    problem: Problem,
    rows: Array,
    outcomes: Array,
    weight_decay: float,
    updates: int,
    tuning: FittedTuning,
    rng: np.random.Generator,
) -> Array:
    """[transitions, 2 + costs], by one network that learns the `outcomes` of these rows."""
    batch = problem.batch
    features = problem.features
    actions = len(batch.task.actions)
    columns = outcomes.shape[1]
    mean = outcomes.mean(axis=0)
    deviation = outcomes.std(axis=0)

    def inputs(at: Array | slice) -> Array:
        return features(batch.observation[at], batch.step[at])[:, :-CLOCK_INPUTS].copy()

    # The outputs are a part for each action, and then one that all actions share.
    outputs = columns * (actions + 1)
    hidden = tuning.outcome_hidden
    shape = Architecture(features.width - CLOCK_INPUTS, hidden, outputs, "silu", features.images)
    optimizer = OptimizerSettings("adamw", weight_decay, "mse", problem.device)
    trainer = trainer_for(initial_weights(shape, rng, last_gain=0.0), optimizer, shape, actions)
    targets = ((outcomes - mean) / np.where(deviation > 0, deviation, 1)).astype(np.float32)
    batches = minibatches(len(rows), updates, tuning.outcome_batch_size, rng)
    rates = tuning.outcome_learning_rate * decay(updates)
    trainer.fit((inputs(rows), batch.action[rows], targets), batches, rates)

    network = Network(shape, trainer.arrays())
    predicted = np.empty((len(batch), columns), np.float32)
    for block in blocks(len(batch), max(features.width, outputs, *hidden)):
        parts = network(inputs(block)).reshape(-1, actions + 1, columns)
        taken = parts[np.arange(len(parts)), batch.action[block]]
        predicted[block] = (taken + parts[:, -1]) * deviation + mean
    return predicted


def _shrinkage(outcomes: Array, predicted: Array, least_z: float) -> Array:
    """For each column, from 0 to 1: how far beyond chance the predictions follow the outcomes."""
    outcomes = outcomes - outcomes.mean(axis=0)
    predicted = predicted - predicted.mean(axis=0)
    deviations = outcomes.std(axis=0) * predicted.std(axis=0)
    products = (outcomes * predicted).sum(axis=0)
    z = products / np.where(deviations > 0, deviations, np.inf) / len(outcomes) ** 0.5
    return 1 - (least_z / np.maximum(z, least_z)) ** 2


def _at_odd_times(errors: Array, time: Array, standard_errors: float) -> Array:
    """[transitions]: those of the time steps at which the errors are far from a mean of zero."""
    counts = np.maximum(np.bincount(time), 1)
    means = np.array([np.bincount(time, column) for column in errors.T]) / counts
    is_odd = np.abs(means) > standard_errors * errors.std(axis=0)[:, None] / counts**0.5 + 1e-9
    return is_odd.any(axis=0)[time]
