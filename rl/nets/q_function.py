"""Learned action values, in the task's own units."""

from dataclasses import dataclass

import numpy as np

from rl.kinds import Array
from rl.nets.network import Network


@dataclass(frozen=True)
class QFunction:
    """A table by time step, plus a network for what depends on the state and the action.

    Over a long horizon most of a value is the count of steps left. The table takes that part
    exactly, and leaves the network the small differences that decide between actions.
    """

    network: Network
    baseline: Array  # [steps, heads, 2]
    limits: Array  # [2, 2]: the least and the greatest (reward, cost)

    @property
    def heads(self) -> int:
        return int(self.baseline.shape[1])

    def unclamped(self, inputs: Array, time: Array) -> Array:
        q = self.network(inputs).reshape(len(inputs), -1, 2 * self.heads)
        q += self.baseline.reshape(-1, 1, 2 * self.heads)[time]
        return q

    def __call__(self, inputs: Array, time: Array) -> Array:
        """[n, actions, heads, 2]: (reward, cost) from here to the end of the episode."""
        q = self.unclamped(inputs, time).reshape(len(inputs), -1)
        low, high = np.tile(self.limits, q.shape[1] // 2)
        np.minimum(np.maximum(q, low, out=q), high, out=q)
        return q.reshape(len(q), -1, self.heads, 2)
