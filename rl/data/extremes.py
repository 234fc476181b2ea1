"""The least and the greatest totals of some episodes, and the weight of the reward's tails."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from rl.types import Array

TAIL_SHARES = 0.5 ** np.arange(8, 0, -1)


@dataclass(frozen=True)
class Extremes:
    """`least` and `greatest` each hold the reward, and then each cost."""

    episodes: int
    least: tuple[float, ...]
    greatest: tuple[float, ...]
    # For each of `TAIL_SHARES`, how far so many of the worst episodes pull the mean reward down,
    # and how far as many of the best pull it up.
    lower_tail: tuple[float, ...] = ()
    upper_tail: tuple[float, ...] = ()

    @staticmethod
    def of(totals: Array) -> "Extremes":
        """From one policy's [episodes, 1 + costs]."""
        deviations = np.sort(totals[:, 0] - totals[:, 0].mean())
        return replace(
            Extremes.spanning(totals, len(totals)),
            lower_tail=_tail(-deviations),
            upper_tail=_tail(deviations[::-1]),
        )

    @staticmethod
    def spanning(points: Array, episodes: int) -> "Extremes":
        """The ends of [points, 1 + costs], which stand for so many episodes."""
        least = tuple(points.min(axis=0).tolist())
        greatest = tuple(points.max(axis=0).tolist())
        return Extremes(episodes, least, greatest)

    @staticmethod
    def joined(parts: Iterable["Extremes | None"]) -> "Extremes":
        """The furthest ends and the heaviest tails of any part."""
        known = [part for part in parts if part]
        ends = np.array([end for part in known for end in (part.least, part.greatest)])
        return replace(
            Extremes.spanning(ends, sum(part.episodes for part in known)),
            lower_tail=_heaviest([part.lower_tail for part in known]),
            upper_tail=_heaviest([part.upper_tail for part in known]),
        )

    def tails_at(self, share: float) -> Array:
        """The lower and the upper tail, for this share of the episodes."""
        tails = self.lower_tail, self.upper_tail
        return np.array([np.interp(share, TAIL_SHARES, tail) if tail else 0 for tail in tails])


def _tail(deviations: Array) -> tuple[float, ...]:
    """The deviations are sorted, the largest first."""
    count = len(deviations)
    pulls = np.append(0, np.cumsum(deviations)) / count
    return tuple(np.interp(TAIL_SHARES * count, np.arange(count + 1), pulls).tolist())


def _heaviest(tails: list[tuple[float, ...]]) -> tuple[float, ...]:
    return tuple(map(max, zip(*filter(None, tails), strict=True)))
