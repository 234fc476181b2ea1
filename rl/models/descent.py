"""Fitting a small network to any loss, and keeping the weights that did best on unseen rows."""

from collections.abc import Callable

import numpy as np

from rl.models.network import Network
from rl.models.training import make_mlp
from rl.models.whitening import for_plain_inputs, whitening_of
from rl.types import Array

# Set by hand on the logs of benchmarks/log_kinds.
WIDTH = 64
BATCH_SIZE = 256
LEARNING_RATE = 6e-3
MOST_EPOCHS = 40
LEAST_UPDATES = 250
CHECKS = 10
ROWS_CHECKED = 8192
CHECKED_EVERY = 5  # episodes
MOST_WHITENED = 200  # inputs

# From the [n, outputs] outputs for some rows to their total loss, and its gradient by the outputs.
Loss = Callable[[Array, Array], tuple[float, Array]]


def descended(
    inputs: Array, episode: Array, outputs: int, loss: Loss, updates: int, rng: np.random.Generator
) -> Network:
    """The network for [n, inputs] rows. Those of every few episodes only check it."""
    is_checked = episode % CHECKED_EVERY == CHECKED_EVERY - 1
    if is_checked.all():
        is_checked = ~is_checked
    trained = np.flatnonzero(~is_checked)
    checked = rng.permutation(np.flatnonzero(is_checked))[:ROWS_CHECKED]
    updates = min(updates, max(LEAST_UPDATES, MOST_EPOCHS * len(trained) // BATCH_SIZE))
    centre, whitening = inputs.mean(axis=0), None
    if inputs.shape[1] <= MOST_WHITENED:
        whitening = whitening_of(inputs[:: len(inputs) // ROWS_CHECKED + 1])
        inputs = (inputs - centre) @ whitening

    mlp = make_mlp((inputs.shape[1], WIDTH, WIDTH, outputs), "cpu", rng)
    least, best = np.inf, mlp.network()
    checks = np.linspace(0, updates - 1, CHECKS + 1)[1:].astype(int).tolist()
    for update, rows in enumerate(rng.choice(trained, (updates, BATCH_SIZE))):
        forward_pass = mlp.forward(inputs[rows])
        mlp.backward(forward_pass, loss(forward_pass.outputs, rows)[1] / BATCH_SIZE)
        mlp.step(LEARNING_RATE * (1 - update / updates))
        if update in checks:
            error = loss(mlp(inputs[checked]), checked)[0] if len(checked) else 0
            if error <= least:
                least, best = error, mlp.network()
    return best if whitening is None else for_plain_inputs(best, centre, whitening)
