"""A finished policy, as other programs use it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl.kinds import Array
from rl.nets.autoencoder import Autoencoder
from rl.policy.actor import Actor
from rl.policy.dial import Certificate, Certified
from rl.policy.players import Player, with_knobs
from rl.policy.team import Family


@dataclass(frozen=True)
class Policy:
    """One policy for all budgets. It never changes, so threads can share it."""

    family: Family = field(repr=False)
    certificate: Certificate
    feature_function: Callable[[Any], ArrayLike] | None = field(default=None, repr=False)
    autoencoder: Autoencoder | None = field(default=None, repr=False)

    def start(self, budget: ArrayLike, seed: int | None = None) -> Actor:
        """Begin one episode or, given an array of budgets, that many episodes in step."""
        return Actor(self, budget, np.random.default_rng(seed))

    def restore(self, state: str) -> Actor:
        """The actor whose `save()` gave this text, ready for its next step."""
        return Actor.restored(self, state)

    def certified(self, budget: float) -> Certified:
        """`exact`, `approximate` or `no`: how firmly this budget is promised."""
        return self.certificate.certified(budget)

    def knobs_for(self, budgets: Array, rng: np.random.Generator) -> Array:
        return self.family.knobs[self.certificate.draw(budgets, rng.random(len(budgets)))]

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(self.certificate.settings).encode())
        for array in self.family.signature:
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]


def on_dial(policy: Policy, budget: float, episodes: int, rng: np.random.Generator) -> Player:
    return with_knobs(policy.family, policy.knobs_for(np.full(episodes, budget), rng), rng)
