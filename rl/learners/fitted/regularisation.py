"""Choosing how to regularise, on held-out episodes.

Noisy signals must not be fitted closely: the greedy step seeks out whatever is misjudged in its
favour, and iteration adds those errors up. One regression's held-out error does not show that
harm, so the strongest regularisation wins unless that error is clearly worse.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from rl.learners.fitted.iteration import MIN_UPDATES_PER_ITERATION, FittedQ
from rl.learners.fitted.outcomes import before_horizon, expected_outcomes
from rl.learners.fitted.targets import Backup, bellman_sample
from rl.learners.problem import Problem
from rl.learners.regression import Regression, Sample
from rl.models.q_function import QFunction
from rl.models.schedule import decay
from rl.ops.seeds import stream
from rl.types import Array

# All of these were set by hand on corridors, slot filling and the random finite tasks.
WEIGHT_DECAYS = (0.01, 0.04, 0.15, 0.35)
OUTCOME_DECAYS, LEAST_SMOOTH_DECAY = (0.03, 0.2), 0.1
# A trial regression has fewer updates than a fit, and makes up for it with a higher rate.
TRIAL_SHORTER_BY, TRIAL_RATE_FACTOR = 8, 4
# A choice is refused if it adds this many standard errors, or this share, to the held-out error.
DECAY_ERRORS, SMOOTHING_ERRORS, SHARE = 5.0, 2.0, 0.03
LEAST_ENDS = 30  # held-out steps that end, and that do not, before ends are modelled
LEAST_LUCK = 0.3  # the share of the ends' variance that no model explains


class Regularisation(NamedTuple):
    weight_decay: float
    outcome_decay: float | None = None  # that of the model of outcomes, where one is used

    def applied(self, problem: Problem, settings: FittedQ) -> Problem:
        if self.outcome_decay is None:
            return problem
        return _smoothed(settings, problem, np.arange(len(problem.batch)), self.outcome_decay)

    def chosen(self) -> dict[str, float | list[float]]:
        return {key: value for key, value in self._asdict().items() if value is not None}


def choose_regularisation(
    settings: FittedQ, problem: Problem, q: QFunction, backup: Backup
) -> Regularisation:
    """`q` sets the targets, and must not have seen the held-out episodes."""
    if not problem.batch.held_out().any():
        return Regularisation(WEIGHT_DECAYS[-1])
    plain = _Trials("plain", settings, problem, q, backup)
    choice = Regularisation(plain.weight_decay(DECAY_ERRORS))
    if found := _outcome_model(settings, problem):
        outcome_decay, smoothed = found
        smooth = _Trials("smooth", settings, smoothed, q, backup)
        # These targets lack the luck of the ends, so they make the data look cleaner than it is.
        rival = Regularisation(
            max(smooth.weight_decay(SMOOTHING_ERRORS), LEAST_SMOOTH_DECAY), outcome_decay
        )
        # Both are judged on what really happened.
        errors = [plain.errors(plain.model(choice[0])), plain.errors(smooth.model(rival[0]))]
        return (choice, rival)[_strongest_tolerable(np.array(errors), SMOOTHING_ERRORS)]
    return choice


def outcome_decay_for(settings: FittedQ, problem: Problem) -> float | None:
    found = _outcome_model(settings, problem)
    return found[0] if found else None


class _Trials:
    """Short regressions on the same targets, each with its own weight decay."""

    def __init__(
        self, name: str, settings: FittedQ, problem: Problem, q: QFunction, backup: Backup
    ) -> None:
        self._name, self._settings, self._problem, self._heads = name, settings, problem, q.heads
        self._updates = max(MIN_UPDATES_PER_ITERATION, settings.updates // TRIAL_SHORTER_BY)
        self.model: Callable[[float], Regression] = cache(self._fitted)
        rng, rows = stream(problem.seed, "weight decay"), np.flatnonzero(problem.usable)
        held_out = problem.batch.held_out()[rows]
        seen, unseen = (
            problem.draw(some, self._updates * settings.batch_size, q.heads, rng)
            for some in (rows[~held_out], rows[held_out])
        )
        sample: Callable[[Array], Sample] = partial(bellman_sample, problem, q, backup)
        self._seen, self._unseen = sample(seen), sample(unseen)
        self._episode = problem.batch.episode[unseen]

    def weight_decay(self, standard_errors: float) -> float:
        errors = np.array([self.errors(self.model(each)) for each in WEIGHT_DECAYS])
        return WEIGHT_DECAYS[_strongest_tolerable(errors, standard_errors)]

    def errors(self, model: Regression) -> Array:
        return _by_episode(self._episode, model.errors(self._unseen))

    def _fitted(self, weight_decay: float) -> Regression:
        problem, same_draws = self._problem, stream(self._problem.seed, "weight decay trial")
        training = self._settings.regression(weight_decay, problem.device)
        model = Regression(problem, self._heads, training, same_draws)

        def trial() -> dict[str, Array]:
            model.recentre(self._seen, share=1.0)
            rates = TRIAL_RATE_FACTOR * self._settings.learning_rate * decay(self._updates)
            model.fit(self._seen, rates, same_draws)
            return model.state()

        model.restore(problem.checkpoints.once(f"{self._name} trial {weight_decay}", trial))
        return model


def _outcome_model(settings: FittedQ, problem: Problem) -> tuple[float, Problem] | None:
    """A model of outcomes: its weight decay, and the problem with its predictions in it.

    None unless episodes end largely by luck.
    """
    if problem.sufficient_states:
        return None
    batch, held_out, early = problem.batch, problem.batch.held_out(), before_horizon(problem)
    ends = batch.ended[held_out & early]
    if min(np.count_nonzero(ends), np.count_nonzero(~ends)) < LEAST_ENDS:
        return None
    happened = np.column_stack([batch.reward, batch.cost, batch.ended])[held_out & early]
    variance = np.where(happened.var(axis=0) > 0, happened.var(axis=0), np.inf)
    errors, problems = [], []
    for weight_decay in OUTCOME_DECAYS:
        problems.append(_smoothed(settings, problem, np.flatnonzero(~held_out), weight_decay))
        misses = (problems[-1].outcomes(held_out & early) - happened) ** 2 / variance
        if misses[:, -1].mean() < LEAST_LUCK:
            return None
        errors.append(_by_episode(batch.episode[held_out & early], misses.sum(axis=1)))
    best = _strongest_tolerable(np.array(errors), DECAY_ERRORS)
    return OUTCOME_DECAYS[best], problems[best]


def _smoothed(settings: FittedQ, problem: Problem, rows: Array, weight_decay: float) -> Problem:
    updates = max(MIN_UPDATES_PER_ITERATION, settings.updates // TRIAL_SHORTER_BY)
    rng = stream(problem.seed, "outcomes")
    return replace(problem, expected=expected_outcomes(problem, rows, weight_decay, updates, rng))


def _by_episode(episode: Array, errors: Array) -> Array:
    return np.bincount(np.unique(episode, return_inverse=True)[1], errors)


def _strongest_tolerable(errors: Array, standard_errors: float) -> int:
    """The last row of [choices, episodes] errors that is not clearly worse than the best.

    Comparing episode by episode cancels most of the noise.
    """
    excess = errors - errors[errors.mean(axis=1).argmin()]
    noise = excess.std(axis=1) / excess.shape[1] ** 0.5
    tolerated = np.minimum(standard_errors * noise, SHARE * errors.mean(axis=1).min())
    return int(np.flatnonzero(excess.mean(axis=1) <= tolerated)[-1])
