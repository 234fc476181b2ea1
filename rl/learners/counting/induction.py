"""The inner loop of backward induction over a sparse model, compiled."""

import numpy as np

from rl.ops.jit import njit
from rl.types import Array


@njit(nogil=True)
def step_back(
    arrivals: tuple[Array, Array, Array],
    signals: Array,
    doubt: Array,
    weight: Array,
    choices: Array,
    multiplier: float,
    later: Array,
    unknown: Array,
    q: Array,
    chosen: Array,
) -> Array:
    """Fill `q`, [states, actions, 2], and `chosen`. Returns the states' values, [states, 2].

    q = signals + weight * (arrivals @ later + doubt * unknown), where `arrivals` is in CSR form.
    """
    starts, targets, counts = arrivals
    states, actions = choices.shape
    values = np.empty((states, 2))
    for s in range(states):
        best = -1
        for a in range(actions):
            reward, cost = doubt[s, a] * unknown[0], doubt[s, a] * unknown[1]
            for j in range(starts[s * actions + a], starts[s * actions + a + 1]):
                reward += counts[j] * later[targets[j], 0]
                cost += counts[j] * later[targets[j], 1]
            q[s, a, 0] = signals[s, a, 0] + weight[s, a, 0] * reward
            q[s, a, 1] = signals[s, a, 1] + weight[s, a, 1] * cost
            # Comparing differences keeps a huge multiplier from rounding the rewards away.
            if choices[s, a] and (
                best < 0 or q[s, a, 0] - q[s, best, 0] > multiplier * (q[s, a, 1] - q[s, best, 1])
            ):
                best = a
        chosen[s], values[s, 0], values[s, 1] = best, q[s, best, 0], q[s, best, 1]
    return values
