"""How much more often some policies take a kind of step than the logs do.

A classifier tells each policy's imagined steps from the logged ones. Its odds are that ratio.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from rl.data.actions import Actions
from rl.models.descent import descended
from rl.models.network import Network
from rl.types import Array

# Set by hand on the logs of benchmarks/log_kinds. A step is unknown to the logs where they hold
# fewer than so many like it for each hundredth of a policy's steps, within a range of ratios.
STEPS_FOR_A_HUNDREDTH = 0.4
LARGEST_RATIOS = (60.0, 500.0)
BLUR = 0.15  # of an amount, which runs from -1 to 1


class Sample(NamedTuple):
    """Steps, each with a row."""

    inputs: Array
    episode: Array  # the logged one, or the one that an imagined episode replays
    weight: Array


@dataclass(frozen=True)
class Overlap:
    """It has an output for each policy."""

    log_ratios: Network
    limit: float  # of the logarithm of a ratio, beyond which the logs do not know a step

    @classmethod
    def fit(
        cls, logged: Sample, imagined: Sample, policy: Array, updates: int, rng: np.random.Generator
    ) -> Self:
        """`policy` says which one took each imagined step."""
        count = int(policy.max()) + 1
        # The logs are repeated so that about half of each minibatch is logged.
        copies = max(1, round(len(policy) / len(logged.weight)))
        repeated = Sample(*(each.repeat(copies, axis=0) for each in logged))
        inputs, episode, _ = map(np.concatenate, zip(repeated, imagined, strict=True))
        owner = np.append(np.full(len(repeated.weight), -1), policy)
        # Each policy's steps, and the logged ones, weigh the same in all.
        totals = np.bincount(policy, imagined.weight)[policy]
        shares = np.append(repeated.weight / repeated.weight.sum(), imagined.weight / totals)
        shares = (shares * len(shares) / count).astype(np.float32)

        def logistic(outputs: Array, rows: Array) -> tuple[float, Array]:
            is_own = owner[rows, None] == np.arange(count)
            weights = shares[rows, None] * (is_own | (owner[rows, None] < 0))
            chances = special.expit(outputs)
            loss = -weights * np.log(np.where(is_own, chances, 1 - chances) + 1e-6)
            return loss.sum(), weights * (chances - is_own)

        network = descended(inputs, episode, count, logistic, updates, rng)
        return cls(network, _limit_for(len(logged.weight)))


def blurred(actions: Actions, inputs: Array, rng: np.random.Generator) -> Array:
    """The inputs for actions. No log repeats a continuous one exactly, so near ones must do."""
    return inputs + rng.normal(0, BLUR, inputs.shape) if actions.continuous else inputs


def _limit_for(steps: int) -> float:
    """`Overlap.limit`, for logs of so many steps."""
    return float(np.log(np.clip(steps / 100 / STEPS_FOR_A_HUNDREDTH, *LARGEST_RATIOS)))
