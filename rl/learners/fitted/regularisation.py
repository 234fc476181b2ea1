"""Choosing how to regularise, on held-out episodes.

Noisy signals must not be fitted closely: the greedy step seeks out whatever is misjudged in its
favour, and iteration adds those errors up. One regression's held-out error does not show that
harm, so the strongest regularisation wins unless that error is clearly worse.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from rl.learners.fitted.iteration import FittedQ
from rl.learners.fitted.outcomes import before_horizon, expected_outcomes, observed_outcomes
from rl.learners.fitted.targets import Backup, bellman_sample
from rl.learners.fitted.tuning import FittedTuning
from rl.learners.problem import Problem
from rl.learners.regression import Regression
from rl.models.q_function import QFunction
from rl.models.schedule import decay
from rl.ops.seeds import stream
from rl.types import Array


class Regularisation(NamedTuple):
    """The weight decay of the Q-network, and that of the model of outcomes if one is used."""

    weight_decay: float
    outcome_decay: float | None = None

    def applied(self, problem: Problem, settings: FittedQ) -> Problem:
        """The problem, with the predictions of any model of outcomes in it."""
        if self.outcome_decay is None:
            return problem
        return _smoothed(settings, problem, np.arange(len(problem.batch)), self.outcome_decay)

    def chosen(self) -> dict[str, float | list[float]]:
        """The choices, for a fit's summary."""
        return {key: value for key, value in self._asdict().items() if value is not None}


def choose_regularisation(
    settings: FittedQ, problem: Problem, q: QFunction, backup: Backup
) -> Regularisation:
    """The strongest tolerable one. `q` sets the targets, and must not have seen held-out rows."""
    tuning = settings.tuning
    if not problem.batch.held_out().any():
        return Regularisation(tuning.weight_decays[-1])
    plain_trials = _Trials("plain", settings, problem, q, backup)
    plain = Regularisation(plain_trials.weight_decay(tuning.decay_standard_errors))
    if not (outcome_model := _outcome_model(settings, problem)):
        return plain

    outcome_decay, smoothed = outcome_model
    smooth_trials = _Trials("smooth", settings, smoothed, q, backup)
    weight_decay = smooth_trials.weight_decay(tuning.smoothing_standard_errors)
    # These targets lack the noise of the ends, so they make the data look cleaner than it is.
    smooth = Regularisation(max(weight_decay, tuning.least_smoothed_decay), outcome_decay)
    # Both are judged on what really happened.
    models = plain_trials.model(plain.weight_decay), smooth_trials.model(smooth.weight_decay)
    errors = np.array([plain_trials.errors(model) for model in models])
    return (plain, smooth)[_strongest_tolerable(errors, tuning.smoothing_standard_errors, tuning)]


def outcome_decay_for(settings: FittedQ, problem: Problem) -> float | None:
    """The weight decay for a model of outcomes, or None if the task has no use for one."""
    outcome_model = _outcome_model(settings, problem)
    return outcome_model[0] if outcome_model else None


class _Trials:
    """Short regressions on the same targets, each with another weight decay."""

    def __init__(
        self, name: str, settings: FittedQ, problem: Problem, q: QFunction, backup: Backup
    ) -> None:
        self._name = name
        self._settings = settings
        self._problem = problem
        self._heads = q.heads
        self.model: Callable[[float], Regression] = cache(self._fitted)

        rng = stream(problem.seed, "weight decay")
        rows = np.flatnonzero(problem.usable)
        is_held_out = problem.batch.held_out()[rows]
        wanted = _trial_updates(settings) * settings.batch_size
        training = problem.draw(rows[~is_held_out], wanted, q.heads, rng)
        held_out = problem.draw(rows[is_held_out], wanted, q.heads, rng)
        self._training = bellman_sample(problem, q, backup, training)
        self._held_out = bellman_sample(problem, q, backup, held_out)
        self._episode = problem.batch.episode[held_out]

    def weight_decay(self, standard_errors: float) -> float:
        """The strongest that adds no more than so many standard errors to the held-out error."""
        tuning = self._settings.tuning
        errors = np.array([self.errors(self.model(each)) for each in tuning.weight_decays])
        return tuning.weight_decays[_strongest_tolerable(errors, standard_errors, tuning)]

    def errors(self, model: Regression) -> Array:
        """[held-out episodes]: the model's squared error in each."""
        return _by_episode(self._episode, model.errors(self._held_out))

    def _fitted(self, weight_decay: float) -> Regression:
        settings = self._settings
        problem = self._problem
        rng = stream(problem.seed, "weight decay trial")  # the same draws for every decay
        training = settings.regression(weight_decay, problem.device)
        model = Regression(problem, self._heads, training, rng)

        def trial() -> dict[str, Array]:
            model.recentre(self._training, share=1.0)
            rate = settings.tuning.trial_rate_factor * settings.learning_rate
            model.fit(self._training, rate * decay(_trial_updates(settings)), rng)
            return model.state()

        model.restore(problem.checkpoints.once(f"{self._name} trial {weight_decay}", trial))
        return model


def _trial_updates(settings: FittedQ) -> int:
    return max(settings.tuning.least_updates, settings.updates // settings.tuning.trial_shorter_by)


def _outcome_model(settings: FittedQ, problem: Problem) -> tuple[float, Problem] | None:
    """A model of outcomes: its weight decay, and the problem with its predictions in it.

    None unless episodes end largely by chance.
    """
    if problem.sufficient_states:
        return None
    tuning = settings.tuning
    batch = problem.batch
    is_held_out = batch.held_out()
    is_judged = is_held_out & before_horizon(problem)
    ended = batch.ended[is_judged]
    if min(np.count_nonzero(ended), np.count_nonzero(~ended)) < tuning.least_ends:
        return None

    observed = observed_outcomes(problem)[is_judged]
    variance = np.where(observed.var(axis=0) > 0, observed.var(axis=0), np.inf)
    errors = []
    problems = []
    for weight_decay in tuning.outcome_decays:
        smoothed = _smoothed(settings, problem, np.flatnonzero(~is_held_out), weight_decay)
        unexplained = (smoothed.outcomes(is_judged) - observed) ** 2 / variance
        if unexplained[:, -1].mean() < tuning.least_end_noise:
            return None
        problems.append(smoothed)
        errors.append(_by_episode(batch.episode[is_judged], unexplained.sum(axis=1)))
    best = _strongest_tolerable(np.array(errors), tuning.decay_standard_errors, tuning)
    return tuning.outcome_decays[best], problems[best]


def _smoothed(settings: FittedQ, problem: Problem, rows: Array, weight_decay: float) -> Problem:
    """The problem with the outcomes that a model learns from these rows."""
    rng = stream(problem.seed, "outcomes")
    updates = _trial_updates(settings)
    expected = expected_outcomes(problem, rows, weight_decay, updates, settings.tuning, rng)
    costs = expected[:, 1:-1]
    usual_cost = costs.sum(axis=0) / np.count_nonzero(costs, axis=0).clip(1)
    is_never_negative = costs.min(axis=0) >= 0
    below_zero = settings.tuning.below_zero * (usual_cost * is_never_negative)
    return replace(problem, expected=expected, below_zero=tuple(below_zero.tolist()))


def _by_episode(episode: Array, errors: Array) -> Array:
    return np.bincount(np.unique(episode, return_inverse=True)[1], errors)


def _strongest_tolerable(errors: Array, standard_errors: float, tuning: FittedTuning) -> int:
    """The last row of [choices, episodes] errors that is not clearly worse than the best.

    Comparing episode by episode cancels most of the noise.
    """
    mean_errors = errors.mean(axis=1)
    excess = errors - errors[mean_errors.argmin()]
    noise = excess.std(axis=1) / excess.shape[1] ** 0.5
    tolerated = np.minimum(
        standard_errors * noise, tuning.tolerated_error_share * mean_errors.min()
    )
    return int(np.flatnonzero(excess.mean(axis=1) <= tolerated)[-1])
