"""Rows' scores under a policy, and the estimates and intervals that follow from them."""

from typing import NamedTuple

import numpy as np
from scipy import special

from rl.evidence.margins import Estimate
from rl.ops.bellman import REWARD
from rl.ops.clusters import Sampling
from rl.types import Array

INSTABILITY = 2.0  # see plans.py


class Scores(NamedTuple):
    """Each row's score under one policy, or under a weighted sum of policies."""

    values: Array  # [rows, 1 + costs]: the reward, and each cost
    leverage: Array  # [rows]: what a row's own outcome counts for, if it has the policy's action
    uncovered: Array  # [rows]: where the logs hardly try the policy's action
    sampling: Sampling
    moved: Array  # [rows]: where folds stand in for a policy, how far their reward is from its own
    # [doubts, rows, 1 + costs]: what the values gain if a column in doubt swayed the actions
    doubts: Array | None = None

    @classmethod
    def sum_of(cls, *terms: tuple[float, "Scores"]) -> "Scores":
        factors = np.array([factor for factor, _ in terms if factor])
        members = [scores for factor, scores in terms if factor]

        def total(name: str, weights: Array = factors) -> Array:
            return np.tensordot(weights, np.array([getattr(each, name) for each in members]), 1)

        return cls(
            total("values"),
            total("leverage", np.abs(factors)),
            total("uncovered"),
            members[0].sampling,
            total("moved"),
            None if members[0].doubts is None else total("doubts"),
        )

    @classmethod
    def gap(cls, own: "Scores", other: "Scores") -> "Scores":
        # Each side's rows count as much as on its own, and the two are rarely the same rows.
        leverage = np.maximum(own.leverage, other.leverage)
        gap = cls.sum_of((1, own), (-1, other))
        # Where both take the same untried action, no outcome of it could part them.
        cancels = (own.uncovered > 0) & (np.abs(gap.uncovered) < 1e-9)
        return gap._replace(leverage=np.where(cancels, leverage.min(), leverage))

    def doubt(self, signal: int, errors: float, sides: tuple[int, ...] = (-1, 1)) -> float:
        """How much further so many standard errors reach, if a column in doubt swayed actions."""
        if self.doubts is None:
            return 0.0
        values = self.values[:, signal]
        furthest = 0.0
        for change in self.doubts[..., signal]:
            wider = errors * (self.sampling.error(values + change) - self.sampling.error(values))
            shift = float(self.sampling.mean(change))
            furthest = max(furthest, *(side * shift + wider for side in sides))
        return furthest

    @property
    def independent(self) -> float:
        return self.sampling.independent(len(self.leverage))

    @property
    def mean(self) -> Array:
        return self.sampling.mean(self.values)

    @property
    def untried(self) -> float:
        return float(self.sampling.mean(np.abs(self.uncovered)))

    @property
    def weight(self) -> float:
        """What the rows that matter most each count for in the mean."""
        return float((self.leverage**2).sum() / self.leverage.sum() / self.independent)


def estimate_of(policies: list[Scores], signal: int) -> Estimate:
    columns = [
        (
            each.mean[signal],
            each.sampling.error(each.values[:, signal]),
            each.weight,
            each.untried,
        )
        for each in policies
    ]
    return Estimate(*np.array(columns).T)


class Spread(NamedTuple):
    """How far a signal varies in the logs."""

    range: float
    surprise: float  # the size of the deviations that make up most of its variance

    @classmethod
    def of(cls, values: Array) -> "Spread":
        span = float(np.ptp(values))
        squares = ((values - values.mean(dtype=float)) / (span or 1)) ** 2
        return cls(span, span and span * float((squares**2).sum() / squares.sum()) ** 0.5)

    @classmethod
    def of_rewards(cls, rewards: Array) -> "Spread":
        """A reward that never varied still may. With no scale to go by, it is its size or 1."""
        size = max(float(np.abs(rewards).max()), 1.0)
        return cls.of(rewards) if np.ptp(rewards) else cls(size, size)

    def half_width(self, values: Array, scores: Scores, tail: float) -> float:
        """Half the interval for the mean of `values`, with two unseen events as in Wilson's."""
        variance = scores.sampling.error(values) ** 2 + 2 * (scores.weight * self.surprise) ** 2
        if scores.moved.any():
            variance += INSTABILITY * scores.sampling.error(scores.moved) ** 2
        quantile = special.stdtrit(max(scores.independent - 1, 1), 1 - tail)
        unknown = self.range * scores.untried + scores.doubt(REWARD, quantile)
        return float(quantile * variance**0.5 + unknown)

    def irreducible(self, scores: Scores) -> float:
        """The part of a reward's half-width that more rows of the same kind would leave."""
        return self.range * scores.untried + scores.doubt(REWARD, 0)
