"""Fitted action values, in the task's own units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rl.models.network import Network, kernels
from rl.types import Array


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
    def signals(self) -> int:
        """The reward and each cost. Where there are several costs, it replaces each 2 here."""
        return int(self.baseline.shape[2])

    @property
    def heads(self) -> int:
        """How many policies it holds the values of."""
        return int(self.baseline.shape[1])

    def unclamped(self, inputs: Array, time: Array) -> Array:
        """[n, actions, heads * 2]: the values before their limits, at [n] time steps."""
        q = self.network(inputs).reshape(len(inputs), -1, self.baseline[0].size)
        q += self.baseline.reshape(-1, 1, self.baseline[0].size)[time]
        return q

    def __call__(self, inputs: Array, time: Array) -> Array:
        """[n, actions, heads, 2]: the (reward, cost) to come, for n inputs and time steps."""
        q = self.network(inputs).reshape(len(inputs), -1, self.baseline[0].size)
        baseline, low, high = self.flat
        kernels().finish(q, baseline, time, low, high)
        return q.reshape(len(q), -1, self.heads, self.signals)

    @cached_property
    def flat(self) -> tuple[Array, ...]:
        """The baseline and the two limits, with heads and signals along one axis."""
        return self.baseline.reshape(len(self.baseline), -1), *np.tile(self.limits, self.heads)

    @cached_property
    def packed(self) -> tuple[object, ...]:
        """What the compiled loop for one row takes."""
        return *(self.network.packed or ()), *self.flat, self.signals

    def only(self, heads: Array) -> "QFunction":
        """The Q-function of only these heads."""
        columns = np.arange(self.network.shape.outputs).reshape(-1, *self.baseline.shape[1:])
        columns = columns[:, heads]
        baseline = np.ascontiguousarray(self.baseline[:, heads])
        return QFunction(self.network.outputs_only(columns.ravel()), baseline, self.limits)
