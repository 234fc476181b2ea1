"""A finished policy, as other programs use it."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl.errors import InputError
from rl.kinds import Array
from rl.policy.dial import Certificate, Certified
from rl.policy.families import Family
from rl.policy.players import FamilyPlayer, Player


@dataclass(frozen=True)
class Policy:
    """One policy for all budgets. It never changes, so threads can share it."""

    family: Family = field(repr=False)
    certificate: Certificate
    feature_function: Callable[[Any], ArrayLike] | None = field(default=None, repr=False)

    def start(self, budget: ArrayLike, seed: int | None = None) -> "Actor":
        """Begin one episode or, given an array of budgets, that many episodes in step."""
        budgets = _checked(budget)
        return Actor(self, budgets, np.random.default_rng(seed))

    def certified(self, budget: float) -> Certified:
        """`exact`, `approximate` or `no`: how firmly this budget is promised."""
        return self.certificate.certified(budget)

    def knobs_for(self, budgets: Array, rng: np.random.Generator) -> Array:
        return self.family.knobs[self.certificate.draw(budgets, rng.random(len(budgets)))]


def on_dial(policy: Policy, budget: float, episodes: int, rng: np.random.Generator) -> Player:
    return FamilyPlayer(policy.family, rng, policy.knobs_for(np.full(episodes, budget), rng))


class Actor:
    """Holds the clock, the knob and the random draws of the episodes that it began."""

    def __init__(self, policy: Policy, budget: Array, rng: np.random.Generator) -> None:
        self._policy, self._task = policy, policy.family.task
        self._single, self._episodes = budget.ndim == 0, budget.size
        self._player = FamilyPlayer(policy.family, rng, policy.knobs_for(budget.ravel(), rng))

    def act(self, observation: Any, mask: ArrayLike | None = None) -> Any:
        """The action for an observation, or an array of actions for a batch of them.

        `mask` marks the allowed actions, for a task that restricts them.
        """
        observations = [observation] if self._single else observation
        allowed = self._allowed(observation, mask)
        if describe := self._policy.feature_function:
            observations = [describe(one) for one in _one_by_one(observations)]
        rows = self._task.layout.flatten(observations, self._episodes)
        actions = self._task.actions.decode(self._player.choose(rows, allowed))
        if not self._single:
            return actions
        return actions.item() if actions.ndim == 1 else actions[0]

    def set_budget(self, budget: ArrayLike) -> None:
        """Allow this much expected cost over the rest of the episode.

        After the first action it rests on the network's estimate, not on the certificate.
        """
        budgets = _checked(budget)
        if budgets.size not in (1, self._episodes):
            raise InputError(f"Give one budget or {self._episodes}, not {budgets.size}.")
        budgets = np.broadcast_to(budgets, self._episodes)
        if self._player.step == 0:
            self._player.knob = self._policy.knobs_for(budgets, self._player.rng)
        else:
            self._player.budget = budgets.copy()

    def _allowed(self, observation: Any, mask: ArrayLike | None) -> Array:
        shape, key = (self._episodes, len(self._task.actions)), self._task.mask_key
        if mask is None and key is not None:
            each = [observation] if self._single else _one_by_one(observation)
            if all(isinstance(one, Mapping) and key in one for one in each):
                mask = [one[key] for one in each]
            else:
                warnings.warn(
                    "This policy learned with action masks and got none, so it may choose a "
                    "forbidden action. Call act(observation, mask).",
                    stacklevel=3,
                )
        if mask is None:
            return np.ones(shape, bool)
        allowed = np.atleast_2d(np.asarray(mask, bool))
        if allowed.shape != shape or not allowed.any(axis=1).all():
            raise InputError(
                f"A mask needs {shape[1]} entries for each episode, at least one of them true."
            )
        return allowed


def _checked(budget: ArrayLike) -> Array:
    try:
        budgets = np.array(budget, dtype=np.float64)
    except (TypeError, ValueError):
        budgets = np.array(np.nan)
    if budgets.ndim > 1 or budgets.size == 0 or np.isnan(budgets).any():
        raise InputError(f"A budget is a number, or a list with one per episode, not {budget!r}.")
    return budgets


def _one_by_one(observations: Any) -> list[Any]:
    """A batch as single observations, whether it is a list or stacked by key."""
    if isinstance(observations, Mapping):
        columns = zip(*map(_one_by_one, observations.values()), strict=True)
        return [dict(zip(observations, values, strict=True)) for values in columns]
    if isinstance(observations, tuple):
        return list(zip(*map(_one_by_one, observations), strict=True))
    return list(observations)
