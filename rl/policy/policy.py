"""A finished policy, as other programs use it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl.nets.autoencoder import Autoencoder
from rl.policy.actor import Actor
from rl.policy.dial import Dial
from rl.policy.players import Player, with_knobs


@dataclass(frozen=True)
class Policy(Dial):
    """One policy for all budgets. It never changes, so threads can share it."""

    feature_function: Callable[[Any], ArrayLike] | None = field(default=None, repr=False)
    autoencoder: Autoencoder | None = field(default=None, repr=False)

    def start(self, budget: ArrayLike, seed: int | None = None) -> Actor:
        """Begin one episode or, given an array of budgets, that many episodes in step."""
        return Actor(
            self, budget, np.random.default_rng(seed), self.feature_function, self.autoencoder
        )

    def restore(self, state: str) -> Actor:
        """The actor whose `save()` gave this text, ready for its next step."""
        return Actor.restored(self, state, self.feature_function, self.autoencoder)


def on_dial(policy: Policy, budget: float, episodes: int, rng: np.random.Generator) -> Player:
    return with_knobs(policy.family, policy.knobs_for(np.full(episodes, budget), rng), rng)
