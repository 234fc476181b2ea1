"""Named parameters, as points of the unit cube."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, inf, log10, prod
from typing import Any

import numpy as np

from rl.types import Array

ORDERS = 100  # a positive range whose ends differ by this factor is searched on a log scale


@dataclass(frozen=True)
class Range:
    """A parameter that takes any number between two."""

    low: float
    high: float
    is_whole: bool

    def value(self, share: float) -> float:
        """It has few enough digits to be printed exactly."""
        low, high = self.low, self.high
        value = low * (high / low) ** share if self._is_log else low + share * (high - low)
        size = value if self._is_log else high - low or 1
        if self.is_whole:
            return int(np.clip(round(value), np.ceil(low), np.floor(high)))
        return float(np.clip(round(value, 2 - floor(log10(size))), low, high))

    def share(self, value: Any) -> float:
        if not isinstance(value, int | float) or self.low == self.high:
            return 0.5
        scale: Any = np.log if self._is_log else float
        low = scale(self.low)
        within = scale(np.clip(value, self.low, self.high))
        return float((within - low) / (scale(self.high) - low))

    @property
    def size(self) -> float:
        if self.is_whole or self.low == self.high:
            return self.high - self.low + 1
        return inf

    @property
    def _is_log(self) -> bool:
        return 0 < ORDERS * self.low <= self.high


@dataclass(frozen=True)
class Listed:
    """A parameter that takes one of some values."""

    values: tuple[Any, ...]

    def value(self, share: float) -> Any:
        return self.values[min(int(share * len(self.values)), len(self.values) - 1)]

    def share(self, value: Any) -> float:
        return (self.values.index(value) + 0.5) / len(self.values) if value in self.values else 0.5

    @property
    def size(self) -> float:
        return len(self.values)


@dataclass(frozen=True)
class Space:
    """Each parameter is an axis, along which a share from 0 to 1 stands for a value."""

    axes: dict[str, Range | Listed]
    given: dict[str, Any] | None  # the user's values, unless a parameter lacks a default

    @property
    def usual(self) -> dict[str, Any]:
        """The user's values, or else the middle of each range."""
        return self.parameters(np.full(len(self.axes), 0.5)) if self.given is None else self.given

    def parameters(self, point: Array) -> dict[str, Any]:
        """The values at an [axes] point."""
        each = zip(self.axes.items(), point.tolist(), strict=True)
        return {name: axis.value(share) for (name, axis), share in each}

    def points(self, candidates: Sequence[dict[str, Any]]) -> Array:
        """[candidates, axes]: where these sets of values lie."""
        axes = self.axes.items()
        return np.array(
            [[axis.share(each.get(name)) for name, axis in axes] for each in candidates]
        )

    @property
    def size(self) -> float:
        """How many sets of values it has, which may be infinite."""
        return prod(axis.size for axis in self.axes.values())
