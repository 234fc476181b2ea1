"""A model of the logging policy: what it did in states like these."""

import numpy as np
from scipy import special

from rl.data.transitions import Transitions
from rl.models.descent import descended
from rl.models.features import Features
from rl.models.network import Network
from rl.types import Array

UPDATES = 1500  # set by hand
MOST_FLOATS = 2**25  # of the inputs that it learns from


def fit_behaviour(batch: Transitions, features: Features, rng: np.random.Generator) -> Network:
    """From the features to each discrete action's log-odds, or a continuous one's mean."""
    batch = batch.take(np.s_[: MOST_FLOATS // features.width])
    actions = batch.task.actions

    def cross_entropy(outputs: Array, rows: Array) -> tuple[float, Array]:
        taken = np.arange(len(rows)), batch.action[rows]
        gradient = special.softmax(outputs, axis=1)
        loss = -np.log(gradient[taken] + 1e-12).sum()
        gradient[taken] -= 1
        return loss, gradient

    def squared_error(outputs: Array, rows: Array) -> tuple[float, Array]:
        errors = outputs - batch.action[rows]
        return np.square(errors).sum() / 2, errors

    loss = squared_error if actions.continuous else cross_entropy
    inputs = features(batch.observation, batch.step)
    return descended(inputs, batch.episode, len(actions), loss, UPDATES, rng)


def probabilities(behaviour: Network, inputs: Array, allowed: Array) -> Array:
    """[n, actions]: those of the allowed actions."""
    return np.asarray(special.softmax(np.where(allowed, behaviour(inputs), -np.inf), axis=1))
