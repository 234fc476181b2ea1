"""A Gaussian process of the totals over the parameters, where candidates meet shared luck.

A total is a smooth function of the parameters, plus the luck of its round, which is in part the
same for all candidates and in part depends smoothly on them, plus a little noise.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import scipy  # its parts are slow to import, and load on first use

from rl.types import Array

# The likelihood chooses among these. A length is in units of the root of the number of axes.
LENGTHS = (0.15, 0.3, 0.6)
LUCKS = (0.03, 0.2, 1.0)  # variances, beside the function's 1
NOISES = (0.01, 0.1, 0.5)
JITTER = 1e-6
OFTEN = 0.4  # of the measurements
FARTHEST = 10.0  # typical deviations, beyond which a total counts as no more extreme
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(7)  # for means over a round's luck


@dataclass(frozen=True)
class Warp:
    """The arcsinh about a typical value, so that one ruinous episode does not flatten the rest."""

    centre: float
    scale: float

    @classmethod
    def of(cls, totals: Array) -> Self:
        centre = float(np.median(totals))
        deviations = np.abs(totals - centre)
        unusual = deviations[deviations > 0]
        return cls(centre, float(np.median(unusual)) if len(unusual) else 1.0)

    def forward(self, totals: Array) -> Array:
        return np.arcsinh(np.clip((totals - self.centre) / self.scale, -FARTHEST, FARTHEST))

    def inverse(self, values: Array) -> Array:
        return self.centre + self.scale * np.sinh(values)


@dataclass(frozen=True)
class Surrogate:
    """The posterior of one total, such as the reward."""

    points: Array  # [measurements, axes]
    length: float
    factor: Array  # the lower Cholesky factor of the measurements' covariance
    whitened: Array  # [measurements]: their values, divided by that factor
    offset: float  # the mean of the warped totals
    amplitude: float  # and the function's standard deviation
    scatter: float  # the standard deviation of a measurement about the function
    warp: Warp
    extremes: tuple[float, float]  # of the totals

    @classmethod
    def of(cls, points: Array, rounds: Array, totals: Array) -> Self:
        """The likeliest one, from each measurement's point, round and total."""
        warp = Warp.of(totals)
        values = warp.forward(totals)
        offset = float(values.mean())
        shares_luck = rounds[:, None] == rounds
        extremes = float(totals.min()), float(totals.max())
        # A few episodes cannot rank points by a cost that is often nothing, and to seek the least
        # would give up reward for no saving. So there it estimates the median, which has ties.
        is_often_least = np.mean(totals == totals.min()) >= OFTEN
        fits = []
        for length, luck, noise in product(LENGTHS, LUCKS, NOISES):
            similarity = _similarity(points, points, length)
            covariance = similarity + luck * shares_luck * (1 + similarity) / 2
            factor = np.linalg.cholesky(covariance + noise * np.eye(len(points)))
            whitened = scipy.linalg.solve_triangular(factor, values - offset, lower=True)
            amplitude = max(float(np.mean(whitened**2)) ** 0.5, JITTER)
            misfit = len(points) * np.log(amplitude) + np.log(np.diag(factor)).sum()
            scatter = 0.0 if is_often_least else amplitude * (luck + noise) ** 0.5
            fit = cls(points, length, factor, whitened, offset, amplitude, scatter, warp, extremes)
            fits.append((misfit, fit))
        return min(fits, key=lambda each: each[0])[1]

    def quantiles(self, points: Array, deviations: float = 0.0) -> Array:
        """[n]: the expected total at each point, with the function so many deviations higher."""
        explained = self._explained(points)
        deviation = self.amplitude * np.sqrt(1 + JITTER - np.square(explained).sum(axis=0))
        return self._expected(self.offset + self.whitened @ explained + deviations * deviation)

    def draws(self, points: Array, count: int, rng: np.random.Generator) -> Array:
        """[count, n]: expected totals at the points, under functions drawn from the posterior."""
        explained = self._explained(points)
        covariance = _similarity(points, points, self.length) - explained.T @ explained
        factor = np.linalg.cholesky(covariance + JITTER * np.eye(len(points)))
        departures = self.amplitude * rng.standard_normal((count, len(points))) @ factor.T
        return self._expected(self.offset + self.whitened @ explained + departures)

    def _explained(self, points: Array) -> Array:
        similarity = _similarity(self.points, points, self.length)
        return scipy.linalg.solve_triangular(self.factor, similarity, lower=True)

    def _expected(self, values: Array) -> Array:
        totals = self.warp.inverse(values[..., None] + self.scatter * NODES)
        return totals.clip(*self.extremes) @ WEIGHTS / WEIGHTS.sum()


def _similarity(first: Array, second: Array, length: float) -> Array:
    """The Matérn kernel of order 5/2."""
    distances = scipy.spatial.distance.cdist(first, second)
    scaled = 5**0.5 * distances / (length * first.shape[1] ** 0.5)
    return (1 + scaled + scaled**2 / 3) * np.exp(-scaled)
