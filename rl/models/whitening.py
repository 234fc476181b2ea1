"""Training a network on whitened inputs, and then giving it plain ones."""

import numpy as np

from rl.models.network import Network
from rl.types import Array

LEAST_VARIANCE = 0.02  # of a direction among the inputs, below which whitening stretches no more


def whitening_of(inputs: Array) -> Array:
    """[inputs, inputs]. It shows a network the small differences between similar inputs."""
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(inputs.T, bias=True)))
    whitening = directions / np.sqrt(variances + LEAST_VARIANCE) @ directions.T
    return np.asarray(whitening, np.float32)


def for_plain_inputs(network: Network, centre: Array, whitening: Array) -> Network:
    """The network with the whitening folded into its first layer."""
    weight = whitening @ network.weights["dense0.weight"]
    bias = network.weights["dense0.bias"] - centre @ weight
    return Network(network.shape, {**network.weights, "dense0.weight": weight, "dense0.bias": bias})
