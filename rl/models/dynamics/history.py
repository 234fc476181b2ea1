"""Each step's past, as running sums of its episode's earlier actions."""

import numpy as np

from rl.data.transitions import Transitions
from rl.types import Array

# Set by hand on scripted logs of slot filling and corridors.
DECAYS = 0.7, 0.98
MOST_ACTIONS = 8


def past_actions(batch: Transitions, logs: Transitions) -> Array:
    """[n, sums]. Of many discrete actions, only those that are commonest in the `logs` count."""
    if batch.task.actions.continuous:
        terms = batch.action[:, :MOST_ACTIONS]
    else:
        terms = batch.action[:, None] == np.argsort(-np.bincount(logs.action))[:MOST_ACTIONS]
    added = np.tile(terms, len(DECAYS)).astype(np.float32)
    decays = np.repeat(DECAYS, terms.shape[1]).astype(np.float32)
    sums = np.zeros_like(added)
    rows, goes_on = np.flatnonzero(batch.step == 0), ~batch.last
    while len(rows := rows[goes_on[rows]] + 1):
        sums[rows] = decays * sums[rows - 1] + added[rows - 1]
    return sums
