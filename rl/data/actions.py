"""An environment's actions, and the numbers that stand for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from math import prod
from operator import getitem
from typing import Any, Literal

import numpy as np

from rl.types import Array

Path = tuple[str | int, ...]  # a Dict's keys and a Tuple's positions, from the whole to a part


def random_actions(allowed: Array, rng: np.random.Generator) -> Array:
    return np.where(allowed, rng.random(allowed.shape), -1).argmax(axis=1)


@dataclass(frozen=True)
class ActionPart:
    """One leaf of an action that is more than a Box of floats."""

    path: Path
    shape: tuple[int, ...]
    dtype: str
    is_choice: bool  # its whole numbers name options, and so have no order


@dataclass(frozen=True)
class Actions:
    """Learners number actions from 0. This maps those numbers to the environment's actions.

    A continuous action is instead a row of numbers from -1 to 1, which span `low` to `high`. So
    is one with `parts`, where each whole number has an equal stretch of that span.
    """

    counts: tuple[int, ...]
    starts: tuple[int, ...] = (0,)
    shape: tuple[int, ...] = ()  # of one action; empty for a plain Discrete space
    names: tuple[str, ...] = ()  # for people to read
    values: tuple[bool | int | float | str, ...] = ()  # from a table: each action as it was logged
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    dtype: Literal["float32", "float64"] = "float32"
    integer_type: str = field(default="int64", compare=False)  # of an action with several numbers
    parts: tuple[ActionPart, ...] = ()
    # The user's masks list each choice's options in turn, as MaskablePPO's do.
    masks_by_choice: bool = field(default=False, compare=False)

    @property
    def continuous(self) -> bool:
        return bool(self.low)

    def __len__(self) -> int:
        """How many actions there are, or how many numbers make a continuous one."""
        return len(self.low) or prod(self.counts)

    def decode(self, numbers: Array) -> Array:
        if not self.low:
            return self._decoded[numbers]
        low, high = self.span
        values = low + (numbers + 1) * ((high - low) / 2)
        if self.parts:
            values = np.where(self.is_whole, np.floor(values + 0.5), values)
        return np.minimum(values, self.high).astype(self.dtype).reshape(len(numbers), *self.shape)

    def stacked(self, numbers: Array) -> Any:
        """A batch of actions in the form that a vector environment takes."""
        return nested_by_path(self._leaves(numbers)) if self.parts else self.decode(numbers)

    def each(self, numbers: Array) -> list[Any]:
        """The actions one by one, each in the form that the environment takes."""
        if not self.parts:
            return _rows(self.decode(numbers))
        leaves = self._leaves(numbers)
        rows = zip(*map(_rows, leaves.values()), strict=True)
        return [nested_by_path(dict(zip(leaves, row, strict=True))) for row in rows]

    def number_of(self, action: Any) -> Array:
        """The inverse of `each`, for one action: a batch of one."""
        if self.parts:
            action = np.hstack([np.ravel(reduce(getitem, p.path, action)) for p in self.parts])
        return self.encode(np.array([action]))

    @cached_property
    def places(self) -> dict[ActionPart, slice]:
        """Where each part lies in a row."""
        ends = np.cumsum([0, *(prod(part.shape) for part in self.parts)]).tolist()
        return {part: slice(*ends[i : i + 2]) for i, part in enumerate(self.parts)}

    @cached_property
    def is_whole(self) -> Array:
        return self._by_number([np.dtype(part.dtype).kind != "f" for part in self.parts])

    @cached_property
    def options(self) -> Array:
        """For each number in a row, how many options it chooses among, or 0 for an amount."""
        is_choice = self._by_number([part.is_choice for part in self.parts])
        return np.where(is_choice, np.ptp(self.span, axis=0), 0).astype(int)

    def _by_number(self, flags: list[bool]) -> Array:
        sizes = [prod(part.shape) for part in self.parts]
        return np.repeat(flags, sizes) if flags else np.zeros(len(self.low), bool)

    def _leaves(self, numbers: Array) -> dict[Path, Array]:
        values = self.decode(numbers)
        return {
            part.path: values[:, at].astype(part.dtype).reshape(len(values), *part.shape)
            for part, at in self.places.items()
        }

    @classmethod
    def spanning(cls, logged: Array) -> "Actions":
        """The continuous actions from the least to the greatest of these rows."""
        flat = logged.reshape(len(logged), -1).astype(float)
        low, high = (tuple(each.tolist()) for each in (flat.min(axis=0), flat.max(axis=0)))
        return cls((), (), logged.shape[1:] or (1,), low=low, high=high)

    def blank(self, count: int) -> Array:
        """Room for so many actions, as learners number them."""
        return np.empty((count, len(self)), np.float32) if self.low else np.empty(count, int)

    def at_random(self, allowed: Array, rng: np.random.Generator) -> Array:
        if self.low:
            return rng.uniform(-1, 1, allowed.shape).astype(np.float32)
        return random_actions(allowed, rng)

    @cached_property
    def span(self) -> Array:
        """[2, numbers]: the values that -1 and 1 stand for, before any rounding."""
        return np.array([self.low, self.high]) + np.outer([-0.5, 0.5], self.is_whole)

    @cached_property
    def _decoded(self) -> Array:
        if self.values:
            return np.array(self.values)
        choices = np.indices(self.counts).reshape(len(self.counts), -1).T + self.starts
        return choices.reshape(len(self), *self.shape).astype(self.integer_type)

    def encode(self, actions: Array) -> Array:
        """The inverse of `decode`, for actions of a space."""
        if self.low:
            (low, high), flat = self.span, actions.reshape(len(actions), -1)
            return (2 * (flat - low) / np.where(high > low, high - low, 1) - 1).astype(np.float32)
        choices = actions.reshape(len(actions), -1).astype(np.int64) - self.starts
        return np.asarray(np.ravel_multi_index(tuple(choices.T), self.counts))

    def allowed_by(self, mask: Any) -> Array:
        """A user's mask, or a row of one for each episode, with an entry for each numbered action.

        An action of several choices may instead have each choice's options: in turn as in
        MaskablePPO, or in a tuple as in Gymnasium. A mask of any other length stays as it is.
        """
        has_choices = len(self.counts) > 1
        is_tuple = has_choices and isinstance(mask, tuple) and self._is_one_for_each_choice(mask)
        flags = np.array(np.concatenate(mask, axis=-1) if is_tuple else mask, bool)
        if not has_choices or flags.shape[-1:] != (sum(self.counts),):
            return flags
        if flags.shape[-1] == len(self) and not (is_tuple or self.masks_by_choice):
            return flags
        return np.asarray(flags[..., self._options_taken].all(axis=-1))

    def options_in(self, allowed: Array) -> Array:
        """MaskablePPO's form of one episode's allowed actions: each choice's options in turn."""
        if len(self.counts) < 2:
            return allowed.copy()
        return np.isin(np.arange(sum(self.counts)), self._options_taken[allowed])

    def as_mask(self, allowed: Array) -> Array:
        """One episode's allowed actions, in the form of the user's masks."""
        return self.options_in(allowed) if self.masks_by_choice else allowed.copy()

    def _is_one_for_each_choice(self, mask: tuple[Any, ...]) -> bool:
        return [np.shape(each)[-1:] for each in mask] == [(count,) for count in self.counts]

    @cached_property
    def _options_taken(self) -> Array:
        """[actions, choices]: where each action's options lie among those of all choices."""
        choices = np.indices(self.counts).reshape(len(self.counts), -1).T
        return np.asarray(choices + np.cumsum([0, *self.counts[:-1]]))

    def tally(self, counts: Array) -> dict[str, float]:
        """A count for each action, by name, without those that are 0."""
        return {self.label(a): float(counts[a]) for a in np.flatnonzero(counts).tolist()}

    def label(self, number: int) -> str:
        return self.names[number] if self.names else str(self.decode(np.array([number]))[0])


def _rows(values: Array) -> list[Any]:
    return list(values.tolist() if values.ndim == 1 else values)


def nested_by_path(leaves: Mapping[Path, Any]) -> Any:
    """The dicts and tuples that hold these values at their paths."""
    if () in leaves:
        return leaves[()]
    members = {
        key: nested_by_path({path[1:]: value for path, value in leaves.items() if path[0] == key})
        for key in dict.fromkeys(path[0] for path in leaves)
    }
    return tuple(members.values()) if 0 in members else members
