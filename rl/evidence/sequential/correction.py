"""The weighted sum of a model's errors on logged steps."""

from typing import NamedTuple

import numpy as np

from rl.data.transitions import Transitions
from rl.ops.clusters import Sampling
from rl.types import Array

# The allowance for the past is only a linear guess, so it goes halfway, and the rest is doubt.
PAST_SHARE = 0.5
LEAST_WEIGHT = 0.05  # as a share of the usual one, for a step's error to count as a surprise


class Correction(NamedTuple):
    """What to add to the model's totals. Arrays are [policies, 1 + costs] unless they say."""

    by_weights: Array
    for_the_past: Array
    luck: Array  # [episodes, policies, 1 + costs]: each one's part in both, beside the usual part
    typical_error: Array  # of one step
    surprise: Array  # what the largest of those adds

    @classmethod
    def of(
        cls,
        logs: Transitions,
        errors: Array,
        shares: Array,
        change: Array,
        lengths: Array,
        discounts: Array,
    ) -> "Correction":
        """`shares` and their `change` for the past are [n, policies]. `lengths` scale them."""
        by_episode = Sampling(logs.episode).by_unit
        weights = _discounted(shares, logs, discounts) * lengths
        parts = by_episode(weights * errors)
        shifts = by_episode(PAST_SHARE * change[..., None] * lengths * errors)
        usual = parts.sum(axis=0) * by_episode(weights) / lengths + shifts.mean(axis=0)
        return cls(
            by_weights=parts.sum(axis=0),
            for_the_past=shifts.sum(axis=0),
            luck=parts + shifts - usual,
            typical_error=np.sqrt((weights * np.square(errors)).sum(axis=0) / lengths),
            surprise=_largest_surprise(weights, errors),
        )


def _discounted(shares: Array, logs: Transitions, discounts: Array) -> Array:
    """[n, policies, 1 + costs], each of which adds up to 1."""
    time = np.zeros(len(logs)) if logs.task.continuing else logs.step
    discounted = shares[..., None] * (discounts ** time[:, None])[:, None]
    return np.asarray(discounted / discounted.sum(axis=0), np.float32)


def _largest_surprise(shares: Array, errors: Array) -> Array:
    """The weight of the steps that matter most, times the largest error among such steps."""
    weight = (shares**3).sum(axis=0) / np.square(shares).sum(axis=0)
    return np.asarray(weight * (np.abs(errors) * (shares > LEAST_WEIGHT * weight)).max(axis=0))
