"""An ensemble of critics, each with a slowly moving copy."""

from collections.abc import Mapping

import numpy as np

from rl.data.files import nested, under
from rl.nets.mlp import Mlp
from rl.nets.network import Architecture, Network, initial_weights
from rl.types import Array

LAST_GAIN = 0.05  # so that a new network's outputs are near 0


def new_mlps(
    widths: tuple[int, ...], normalised: bool, device: str, rng: np.random.Generator, copies: int
) -> list[Mlp]:
    """They all start with the same weights."""
    shape = Architecture(widths[0], widths[1:-1], widths[-1], "relu")
    network = Network(shape, initial_weights(shape, rng, LAST_GAIN))
    if device == "cpu":
        return [Mlp(network, normalised) for _ in range(copies)]
    from rl.nets.torch_mlp import TorchMlp  # torch is slow to import

    return [TorchMlp(network, normalised, device) for _ in range(copies)]


class Critics:
    """Hidden layers are normalised, which keeps values of untried actions from running away."""

    def __init__(
        self, widths: tuple[int, ...], count: int, device: str, rng: np.random.Generator
    ) -> None:
        self._pairs = [new_mlps(widths, True, device, rng, copies=2) for _ in range(count)]
        self.first = self._pairs[0][0]

    def target(self, inputs: Array) -> Array:
        """The mean of the moving copies. A minimum would understate the costs."""
        total = np.asarray(sum(copy(inputs) for _, copy in self._pairs))
        return total / np.float32(len(self._pairs))

    def learn(self, inputs: Array, targets: Array, rate: float, tau: float) -> float:
        """A step on the mean squared error, which it returns."""
        for critic, copy in self._pairs:
            trace = critic.trace(inputs)
            misses = trace.outputs - targets
            critic.learn(trace, misses / len(misses), rate)
            copy.follow(critic, tau)
        return float(np.vdot(misses, misses)) / misses.size

    def rescale(self, factors: Array) -> None:
        """Multiply each output, so that a change of units changes no value (as PopArt does)."""
        for network in self._named().values():
            network.rescale(factors)

    def state(self) -> dict[str, Array]:
        each = (nested(name, network.state()) for name, network in self._named().items())
        return {name: array for state in each for name, array in state.items()}

    def restore(self, state: Mapping[str, Array]) -> None:
        for name, network in self._named().items():
            network.restore(under(name, state))

    def _named(self) -> dict[str, Mlp]:
        return {str(i): each for i, each in enumerate(n for pair in self._pairs for n in pair)}
