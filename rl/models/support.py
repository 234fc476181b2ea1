"""Which actions the logs tried often enough, in states like this one, to be judged."""

from dataclasses import dataclass

from rl.models.network import Network
from rl.types import Array


@dataclass(frozen=True)
class Support:
    """A model of the logging policy, and how rare an action may be under it."""

    network: Network  # the logging policy's log-odds, on a Q-function's inputs
    margin: float  # how far below the most usual action's they may be

    def __call__(self, inputs: Array, allowed: Array) -> Array:
        """[n, actions]: the allowed ones that are supported or, if none is, the most usual."""
        odds = self.network(inputs)
        usual = odds.max(axis=1, keepdims=True)
        odds[~allowed] = -float("inf")
        return (odds >= usual - self.margin) | (odds == odds.max(axis=1, keepdims=True))
