"""A source's dense network and a new one as one network, which stores and runs as any other."""

from dataclasses import replace

import numpy as np

from rl.models.features import Scaler
from rl.models.network import Network


def rescaled(network: Network, before: Scaler, after: Scaler) -> Network:
    """The same function of the state, for inputs that `after` has scaled."""
    weight, states = network.weights["dense0.weight"].copy(), len(before.centre)
    shift = ((after.centre - before.centre) / before.spread) @ weight[:states]
    weight[:states] *= (after.spread / before.spread)[:, None]
    first = {"dense0.weight": weight, "dense0.bias": network.weights["dense0.bias"] + shift}
    return Network(network.shape, {**network.weights, **first})


def mixed(own: Network, other: Network, share: float) -> Network:
    """Gives `(1 - share) * own(x) + share * other(x)`. They must be equally deep."""
    depth, weights = len(own.shape.hidden), {}
    for d in range(depth + 1):
        weight, bias = f"dense{d}.weight", f"dense{d}.bias"
        mine, theirs = np.array([1 - share, share] if d == depth else [1, 1], np.float32)
        left, right = mine * own.weights[weight], theirs * other.weights[weight]
        # Layers stand side by side, except that they share the inputs and the outputs.
        rows = 0 if d == 0 else len(left)
        columns = 0 if d == depth else left.shape[1]
        both = np.zeros((rows + len(right), columns + right.shape[1]), np.float32)
        both[: len(left), : left.shape[1]] += left
        both[rows:, columns:] += right
        biases = mine * own.weights[bias], theirs * other.weights[bias]
        weights[weight], weights[bias] = both, np.add(*biases) if d == depth else np.hstack(biases)
    hidden = tuple(a + b for a, b in zip(own.shape.hidden, other.shape.hidden, strict=True))
    return Network(replace(own.shape, hidden=hidden), weights)
