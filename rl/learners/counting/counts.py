"""A model of a task, counted from its transitions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rl.data.transitions import Transitions
from rl.learners.counting.states import States
from rl.learners.counting.tuning import TableTuning
from rl.models.cells import Cells
from rl.models.features import clock_steps
from rl.types import Array


@dataclass(frozen=True)
class CountedModel:
    """A finite model. It pools all time steps, so the dynamics must not depend on the time."""

    states: Cells
    start: Array  # [states]: the probability of starting in each
    allowed: Array  # [states, actions]
    counts: Array  # [states, actions]
    signals: Array  # [states, actions, 1 + costs]: the mean reward and costs
    moves: Array  # [states, actions]: how many of the counts showed what comes next
    arrivals: Any  # sparse [states * actions, states]: how many of those led to each state
    lost: Array  # [states, actions]: how many led to a state in which no action was taken

    @classmethod
    def of(cls, batch: Transitions, states: States) -> "CountedModel":
        """The counts of a batch whose observations `states` has numbered."""
        state_count = len(states.cells)
        action_count = len(batch.task.actions)
        pair = states.pairs(batch)

        def summed(weights: Array | None = None) -> Array:
            sums = np.bincount(pair, weights, state_count * action_count)
            return sums.reshape(state_count, action_count)

        is_shown = shows_what_follows(batch)
        goes_on = is_shown & ~batch.ended
        is_known = states.following >= 0
        arrives = goes_on & is_known
        arrivals = sparse.csr_array(
            (np.ones(arrives.sum()), (pair[arrives], states.following[arrives])),
            (state_count * action_count, state_count),
        )
        counts = summed()
        totals = np.dstack([summed(signal) for signal in batch.signals.T])
        starts = np.bincount(states.now[batch.step == 0], minlength=state_count)
        allowed = np.zeros((state_count, action_count), bool)
        allowed[states.now] = batch.allowed
        return cls(
            states=states.cells,
            start=starts / batch.episodes,
            allowed=allowed | (counts > 0),
            counts=counts,
            signals=totals / counts.clip(1)[..., None],
            moves=summed(1.0 * is_shown),
            arrivals=arrivals,
            lost=summed(1.0 * (goes_on & ~is_known)),
        )

    def well_tried(self, least: int = 1) -> Array:
        """[states, actions]: the allowed ones with so many tries or, failing that, the most."""
        tries = self.counts * self.allowed
        return self.allowed & (tries >= tries.max(axis=1, keepdims=True).clip(max=least))

    @property
    def limits(self) -> Array:
        """[2, 1 + costs]: the least and the greatest mean signals of a step."""
        seen = self.signals[self.counts > 0]
        return np.array([seen.min(axis=0), seen.max(axis=0)])


def counts_suffice(batch: Transitions, states: States, tuning: TableTuning) -> bool:
    """Whether the counts hold all that can be learned from the observations and the time.

    Nearly all steps must be of well-tried actions, the counted means must not be mostly noise, and
    neither the masks nor the outcomes may depend on more than the state.
    """
    pair = states.pairs(batch)
    tries = np.bincount(pair)
    if tries[tries >= tuning.well_tried].sum() < tuning.well_tried_share * len(batch):
        return False
    masks = np.empty((len(states.cells), batch.allowed.shape[1]), bool)
    masks[states.now] = batch.allowed
    if (masks[states.now] != batch.allowed).any():
        return False
    if any(_noise_share(signal, pair) > tuning.most_noise_share for signal in batch.signals.T):
        return False

    # A random number for each state lets a change in where steps lead show as a change of a mean.
    marks = np.random.default_rng(0).random(len(states.cells) + 1)[states.following]
    every_row = np.ones(len(batch), bool)
    outcomes = [(signal, every_row) for signal in batch.signals.T]
    outcomes.append((np.where(batch.ended, 2, marks), shows_what_follows(batch)))
    quarter = np.searchsorted(np.quantile(batch.step, [0.25, 0.5, 0.75]), batch.step)
    return not any(
        _varies_with(time[rows], values[rows], pair[rows], tuning.time_standard_errors)
        for time in (batch.step, quarter)
        for values, rows in outcomes
        if rows.any()
    )


def _noise_share(values: Array, pair: Array) -> float:
    """How much of the variance among the counted means is noise."""
    tries = np.bincount(pair).clip(1)
    means = (np.bincount(pair, values) / tries)[pair]
    noise = ((values - means) ** 2 / (tries[pair] - 1).clip(1)).mean()
    variance = means.var() + 1e-12 * np.abs(values).max() ** 2
    return float(noise / (variance or 1))


def _varies_with(time: Array, values: Array, pair: Array, standard_errors: float) -> bool:
    """A chi-squared test of whether the values of one state and action differ between times."""
    tries = np.bincount(pair)
    residuals = values - (np.bincount(pair, values) / tries.clip(1))[pair]
    variance = np.bincount(pair, residuals**2) / (tries - 1).clip(1)
    varies = variance[pair] > 1e-12 * np.abs(values).max() ** 2
    if not varies.any():
        return False
    pair = pair[varies]
    standardised = residuals[varies] / variance[pair] ** 0.5
    group = np.unique(pair * (time.max() + 1) + time[varies], return_inverse=True)[1]
    statistic = (np.bincount(group, standardised) ** 2 / np.bincount(group)).sum()
    freedom = group.max() + 1 - len(np.unique(pair))
    return bool(statistic > freedom + standard_errors * (2 * max(freedom, 1)) ** 0.5)


def shows_what_follows(batch: Transitions) -> Array:
    """[transitions]: all but those at the horizon, which ends an episode whatever else would."""
    return batch.task.continuing | (batch.step < clock_steps(batch) - 1)
