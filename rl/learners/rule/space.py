"""A rule's parameters, as points of the unit cube."""

from dataclasses import dataclass
from functools import partial
from inspect import Parameter
from math import floor, log10
from typing import Any, Self

import numpy as np

from rl.data.words import listed
from rl.errors import InputError, suggestion
from rl.families.rules.calling import arguments_of
from rl.families.rules.parameters import stored
from rl.learners.rule.settings import RuleSettings
from rl.types import Array

WIDE = 10  # whole numbers do as well as any in a range so wide
ORDERS = 100  # a positive range whose ends differ by this factor is searched on a log scale


@dataclass(frozen=True)
class Range:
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
        own, low, high = map(scale, (np.clip(value, self.low, self.high), self.low, self.high))
        return float((own - low) / (high - low))

    @property
    def _is_log(self) -> bool:
        return 0 < ORDERS * self.low <= self.high


@dataclass(frozen=True)
class Listed:
    values: tuple[Any, ...]

    def value(self, share: float) -> Any:
        return self.values[min(int(share * len(self.values)), len(self.values) - 1)]

    def share(self, value: Any) -> float:
        return (self.values.index(value) + 0.5) / len(self.values) if value in self.values else 0.5


@dataclass(frozen=True)
class Space:
    axes: dict[str, Range | Listed]
    own: dict[str, Any] | None  # the rule as the user has it, unless a parameter lacks a default

    @classmethod
    def of(cls, settings: RuleSettings) -> Self:
        rule = settings.load()
        every = arguments_of(rule)
        named = {p.name: p for p in every if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
        axes: dict[str, Range | Listed] = {k: Listed(v) for k, v in settings.grid.items()}
        axes |= {k: _range(low, high, named.get(k)) for k, (low, high) in settings.ranges.items()}
        if all(p.kind != p.VAR_KEYWORD for p in every) and (unknown := axes.keys() - named.keys()):
            raise InputError(
                f"The rule has no keyword argument '{min(unknown)}' to tune."
                f"{suggestion(min(unknown), named)} It has {listed(named) or 'none'}."
            )
        if unset := [k for k, p in named.items() if p.default is p.empty and k not in axes]:
            raise InputError(
                f"The rule is given only the observation, and it also needs {listed(unset)}. Give "
                f"each a default, or values to try, as in rule.grid={{{unset[0]}:[1,2]}}."
            )
        own = {k: values[0] for k, values in settings.grid.items() if not values[1:]}
        # What the rule takes through **keywords has a default only if a partial gives it one.
        defaults = rule.keywords if isinstance(rule, partial) else {}
        defaults = defaults | {name: each.default for name, each in named.items()}
        tuned = {name: defaults.get(name, Parameter.empty) for name in axes.keys() - own.keys()}
        tuned = {k: v.item() if isinstance(v, np.generic) else v for k, v in tuned.items()}
        shown = {k: stored(v) for k, v in tuned.items() if _can_be_shown(v, axes[k])}
        has_own = all(value is not Parameter.empty for value in tuned.values())
        axes = dict(sorted(axes.items()))
        return cls(axes, dict(sorted((own | shown).items())) if has_own else None)

    @property
    def usual(self) -> dict[str, Any]:
        """The user's own parameters, or else the middle of each range."""
        return self.parameters(np.full(len(self.axes), 0.5)) if self.own is None else self.own

    def parameters(self, point: Array) -> dict[str, Any]:
        each = zip(self.axes.items(), point.tolist(), strict=True)
        return {name: axis.value(share) for (name, axis), share in each}

    def point(self, parameters: dict[str, Any]) -> Array:
        return np.array([axis.share(parameters.get(name)) for name, axis in self.axes.items()])


def _can_be_shown(default: Any, axis: Range | Listed) -> bool:
    """Whether a default can be stored as a value. Any other is left to the rule to fill in."""
    if isinstance(default, int | float | str):
        return True
    try:
        return isinstance(axis, Listed) and stored(default) in axis.values
    except TypeError:
        return False


def _range(low: float, high: float, declared: Parameter | None) -> Range:
    """Of whole numbers if its annotation says so, or if it is wide and written in them."""
    default, annotation = (declared.default, declared.annotation) if declared else (None, None)
    looks_whole = all(type(each) is int for each in (low, high, default)) and high - low >= WIDE
    return Range(low, high, annotation in (int, "int") or looks_whole)
