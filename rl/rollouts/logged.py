"""Showing a player logged episodes, in place of a simulator's."""

import numpy as np

from rl.data.transitions import Transitions
from rl.rollouts.players import Strategy
from rl.types import Array


def chosen_in_logged_states(strategy: Strategy, batch: Transitions) -> Array:
    """The action that a player would take in each row, if the episodes went on as logged."""
    player = strategy(batch.episodes, np.random.default_rng(0))
    is_last = batch.last
    actions = np.empty_like(batch.action)
    rows = np.flatnonzero(batch.step == 0)
    while len(rows):
        actions[rows] = player.choose(batch.observation[rows], batch.allowed[rows])
        player.keep(~is_last[rows], batch.cost[rows])
        rows = rows[~is_last[rows]] + 1
    return actions
