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
    multipliers: tuple[float, ...],
    later: Array,
    unknown: Array,
    q: Array,
    chosen: Array,
) -> Array:
    """Fill `q`, [states, actions, 1 + costs], and `chosen`. Returns the states' values.

    q = signals + weight * (arrivals @ later + doubt * unknown), where `arrivals` is in CSR form.
    The tuple's length is known when this is compiled, so one cost pays nothing for the others.
    """
    starts, targets, counts = arrivals
    states, actions = choices.shape
    values = np.empty_like(later)
    for s in range(states):
        best = -1
        for a in range(actions):
            for v in range(1 + len(multipliers)):
                total = doubt[s, a] * unknown[v]
                for j in range(starts[s * actions + a], starts[s * actions + a + 1]):
                    total += counts[j] * later[targets[j], v]
                q[s, a, v] = signals[s, a, v] + weight[s, a, v] * total
            # Comparing differences keeps a huge multiplier from rounding the rewards away.
            penalty = 0.0
            for c in range(len(multipliers)):
                penalty += multipliers[c] * (q[s, a, 1 + c] - q[s, best, 1 + c])
            if choices[s, a] and (best < 0 or q[s, a, 0] - q[s, best, 0] > penalty):
                best = a
        chosen[s] = best
        for v in range(1 + len(multipliers)):
            values[s, v] = q[s, best, v]
    return values
