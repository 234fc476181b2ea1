"""What lies between the matrix products of a ReLU network, forwards and backwards, in place."""

import numpy as np

from rl.models.compiled.q_kernel import F, compiled
from rl.types import Array

VARIANCE_FLOOR = F(1e-5)  # torch's, in its layer normalisation


@compiled
def rectify(z: Array, bias: Array) -> None:
    for i in range(z.shape[0]):
        for j in range(z.shape[1]):
            z[i, j] = max(z[i, j] + bias[j], F(0))


@compiled
def rectify_backwards(error: Array, rectified: Array) -> None:
    for i in range(error.shape[0]):
        for j in range(error.shape[1]):
            error[i, j] *= F(rectified[i, j] > 0)


@compiled
def normalise(z: Array, bias: Array, rectified: Array, scales: Array) -> None:
    """Give each row of z + bias a mean of 0 and a variance of 1, and note what it was scaled by."""
    share = F(1 / z.shape[1])
    for i in range(z.shape[0]):
        mean, variance = F(0), F(0)
        for j in range(z.shape[1]):
            mean += z[i, j] + bias[j]
        for j in range(z.shape[1]):
            z[i, j] += bias[j] - mean * share
            variance += z[i, j] * z[i, j]
        scales[i] = scale = F(1) / np.sqrt(variance * share + VARIANCE_FLOOR)
        for j in range(z.shape[1]):
            z[i, j] *= scale
            rectified[i, j] = max(z[i, j], F(0))


@compiled
def normalise_backwards(error: Array, normalised: Array, scales: Array) -> None:
    share = F(1 / error.shape[1])
    for i in range(error.shape[0]):
        total, along, scale = F(0), F(0), scales[i]
        for j in range(error.shape[1]):
            kept = error[i, j] * F(normalised[i, j] > 0)
            error[i, j], total, along = kept, total + kept, along + kept * normalised[i, j]
        for j in range(error.shape[1]):
            error[i, j] = scale * (error[i, j] - share * (total + along * normalised[i, j]))
