"""A rough dial from logs of continuous actions. Nothing here is a bound, or has an interval.

Fitted-Q evaluation gives each setting's discounted value in the logged states. An episode's total
is its first value, and then a small share of each later one. That is exact only if the policy
visits the states that the logs do, so it errs towards the logging policy's own totals.
"""

import numpy as np

from rl.data.transitions import Transitions
from rl.learners.online.replay import n_step_returns
from rl.nets.schedule import decay
from rl.ops.bellman import COST, REWARD
from rl.ops.mixture import upper_hull
from rl.ops.seeds import stream
from rl.policy.dial import Certificate, Measurement
from rl.policy.families.conditioned import ConditionedFamily
from rl.types import Array

# These were set by hand on Pendulum and SafetyBallCircle.
HIDDEN, BATCH_SIZE, LEARNING_RATE, TAU, DISCOUNT = (64, 64), 256, 2e-3, 0.05, 0.97
ROWS_SUMMED = 20_000
ROUGH = (
    "From logs of continuous actions alone, nothing is certified. The rewards and costs shown are "
    "rough estimates with no known error, and the true ones may be far from them. To measure and "
    "certify the policy, name a simulator as the source, and the logs as collect.logs."
)


def rough_certificate(
    family: ConditionedFamily,
    batch: Transitions,
    discounts: tuple[float, float],
    updates: int,
    seed: int,
) -> tuple[Certificate, Array]:
    """It also returns every setting's estimated (reward, cost)."""
    means = rough_totals(family, batch, discounts, updates, seed)
    rewards, costs = means.T.tolist()
    measured = tuple(
        Measurement(k, family.label(k), rewards[k], costs[k], costs[k], batch.episodes)
        for k in upper_hull(means[:, COST], means[:, REWARD]).tolist()
    )
    method, fallback = "fitted-Q evaluation", measured[0].setting
    return Certificate("no", method, 0.0, discounts[1], measured, fallback, caveats=(ROUGH,)), means


def rough_totals(
    family: ConditionedFamily,
    batch: Transitions,
    discounts: tuple[float, float],
    updates: int,
    seed: int,
) -> Array:
    from rl.nets.critics import Critics  # numba is slow to import

    rng, features = stream(seed, "rough"), family.features
    size = np.abs(batch.signals).max(axis=0) + 1e-12
    critics = Critics((features.width + 1 + len(batch.task.actions), *HIDDEN, 2), 1, "cpu", rng)

    def inputs(rows: Array, step: Array, knob: Array, action: Array | None = None) -> Array:
        state = features(rows, step)
        action = family.actions(state, knob) if action is None else action
        return np.column_stack([state, family.conditions[knob], action])

    for rate in LEARNING_RATE * decay(updates):
        rows, knob = rng.integers(len(batch), size=BATCH_SIZE), rng.choice(family.knobs, BATCH_SIZE)
        own, (signals, discount, _) = batch.take(rows), n_step_returns(batch, rows, 1, DISCOUNT)
        later = critics.target(inputs(own.next_observation, own.step + 1, knob))
        taken = inputs(own.observation, own.step, knob, own.action)
        critics.learn(taken, signals / size + discount[:, None] * later, float(rate), TAU)

    some = batch.take(batch.episode <= batch.episode[min(len(batch), ROWS_SUMMED) - 1])
    reach = np.power(discounts, some.step[:, None])
    shares = np.where(some.step[:, None] == 0, 1, reach * (1 - DISCOUNT / np.array(discounts)))
    values = (
        critics.target(inputs(some.observation, some.step, np.full(len(some), k)))
        for k in family.knobs
    )
    totals = np.array([(shares * each).sum(axis=0) for each in values]) * size / some.episodes
    return np.where(batch.signals.min(axis=0) >= 0, totals.clip(0), totals) * (size > 1e-12)
