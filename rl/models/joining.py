"""A source's dense network and a new one as one network, which stores and runs as any other."""

from dataclasses import replace

import numpy as np

from rl.models.features import Scaler
from rl.models.network import Network


def rescaled(network: Network, before: Scaler, after: Scaler) -> Network:
    """The same function of the state, for inputs that `after` has scaled."""
    states = len(before.centre)
    weight = network.weights["dense0.weight"].copy()
    shift = ((after.centre - before.centre) / before.spread) @ weight[:states]
    weight[:states] *= (after.spread / before.spread)[:, None]
    first = {"dense0.weight": weight, "dense0.bias": network.weights["dense0.bias"] + shift}
    return Network(network.shape, {**network.weights, **first})


def mixed(first: Network, second: Network, share: float) -> Network:
    """Gives `(1 - share) * first(x) + share * second(x)`. They must be equally deep."""
    weights = {}
    for name in first.shape.layers():
        is_input = name == "dense0"
        is_output = name == first.shape.output_layer
        first_factor = np.float32(1 - share if is_output else 1)
        second_factor = np.float32(share if is_output else 1)
        left = first_factor * first.weights[f"{name}.weight"]
        right = second_factor * second.weights[f"{name}.weight"]
        # Layers stand side by side, except that they share the inputs and the outputs.
        row = 0 if is_input else len(left)
        column = 0 if is_output else left.shape[1]
        weight = np.zeros((row + len(right), column + right.shape[1]), np.float32)
        weight[: len(left), : left.shape[1]] += left
        weight[row:, column:] += right
        bias = np.zeros(weight.shape[1], np.float32)
        bias[: left.shape[1]] += first_factor * first.weights[f"{name}.bias"]
        bias[column:] += second_factor * second.weights[f"{name}.bias"]
        weights[f"{name}.weight"] = weight
        weights[f"{name}.bias"] = bias
    hidden = tuple(a + b for a, b in zip(first.shape.hidden, second.shape.hidden, strict=True))
    return Network(replace(first.shape, hidden=hidden), weights)
