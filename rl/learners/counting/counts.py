"""A model of a task, counted from its transitions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rl.data.transitions import Transitions
from rl.learners.counting.states import States
from rl.models.cells import Cells
from rl.models.features import clock_steps
from rl.types import Array

# Counts are enough if nearly all steps belong to a state and an action with so many tries, if their
# means are not mostly luck, and if the time tells no more than luck would. All were set by
# hand.
WELL_TRIED, NEARLY_ALL, MOST_NOISE, STANDARD_ERRORS = 20, 0.95, 0.3, 6


@dataclass(frozen=True)
class CountedModel:
    """It pools all time steps, so the dynamics must not depend on the time."""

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
        shape, pair = (len(states.cells), len(batch.task.actions)), states.pairs(batch)

        def summed(weights: Array | None = None) -> Array:
            return np.bincount(pair, weights, shape[0] * shape[1]).reshape(shape)

        shown = shows_what_follows(batch)
        onward, known = shown & ~batch.ended, states.following >= 0
        led = onward & known
        arrivals = sparse.csr_array(
            (np.ones(led.sum()), (pair[led], states.following[led])),
            (shape[0] * shape[1], shape[0]),
        )
        counts, totals = summed(), np.dstack([summed(signal) for signal in batch.signals.T])
        start = np.bincount(states.now[batch.step == 0], minlength=shape[0]) / batch.episodes
        allowed = np.zeros(shape, bool)
        allowed[states.now] = batch.allowed
        signals = totals / counts.clip(1)[..., None]
        moves = summed(1.0 * shown), arrivals, summed(1.0 * (onward & ~known))
        return cls(states.cells, start, allowed | (counts > 0), counts, signals, *moves)

    def well_tried(self, least: int = 1) -> Array:
        """The allowed actions with so many tries or, where none has, with the most."""
        tries = self.counts * self.allowed
        return self.allowed & (tries >= tries.max(axis=1, keepdims=True).clip(max=least))

    @property
    def limits(self) -> Array:
        """[2, 1 + costs]: the least and the greatest mean signals of a step."""
        seen = self.signals[self.counts > 0]
        return np.array([seen.min(axis=0), seen.max(axis=0)])


def counts_suffice(batch: Transitions, states: States) -> bool:
    """Whether the counts hold all that can be learned from the observations and the time."""
    tries = np.bincount(pair := states.pairs(batch))
    masks = np.empty((len(states.cells), batch.allowed.shape[1]), bool)
    masks[states.now] = batch.allowed
    if tries[tries >= WELL_TRIED].sum() < NEARLY_ALL * len(batch):
        return False
    if (masks[states.now] != batch.allowed).any():
        return False
    if any(_noise_share(signal, pair) > MOST_NOISE for signal in batch.signals.T):
        return False
    # A random number for each state lets a change in where steps lead show as a change of a mean.
    marks = np.random.default_rng(0).random(len(states.cells) + 1)[states.following]
    shown, every = shows_what_follows(batch), np.ones(len(batch), bool)
    outcomes = [(signal, every) for signal in batch.signals.T]
    outcomes.append((np.where(batch.ended, 2, marks), shown))
    quarter = np.searchsorted(np.quantile(batch.step, [0.25, 0.5, 0.75]), batch.step)
    for time in batch.step, quarter:
        if any(_varies_with(time[at], values[at], pair[at]) for values, at in outcomes if at.any()):
            return False
    return True


def _noise_share(values: Array, pair: Array) -> float:
    """How much of the variance among the counted means is luck."""
    tries = np.bincount(pair).clip(1)
    means = (np.bincount(pair, values) / tries)[pair]
    noise = ((values - means) ** 2 / (tries[pair] - 1).clip(1)).mean()
    return float(noise / (means.var() + 1e-12 * np.abs(values).max() ** 2 or 1))


def _varies_with(time: Array, values: Array, pair: Array) -> bool:
    """A chi-squared test of whether the values of one state and action differ between times."""
    tries = np.bincount(pair)
    residuals = values - (np.bincount(pair, values) / tries.clip(1))[pair]
    variance = np.bincount(pair, residuals**2) / (tries - 1).clip(1)
    if not (varies := variance[pair] > 1e-12 * np.abs(values).max() ** 2).any():
        return False
    pair, scaled = pair[varies], residuals[varies] / variance[pair[varies]] ** 0.5
    group = np.unique(pair * (time.max() + 1) + time[varies], return_inverse=True)[1]
    statistic = (np.bincount(group, scaled) ** 2 / np.bincount(group)).sum()
    freedom = group.max() + 1 - len(np.unique(pair))
    return bool(statistic > freedom + STANDARD_ERRORS * (2 * max(freedom, 1)) ** 0.5)


def shows_what_follows(batch: Transitions) -> Array:
    """The horizon ends every episode, so a last step does not show whether it would have ended."""
    return batch.task.continuing | (batch.step < clock_steps(batch) - 1)
