"""An ensemble of critics, each with a slowly moving copy."""

from collections.abc import Mapping

import numpy as np

from rl.data.files import joined, under
from rl.models.network import Architecture, Network, initial_weights
from rl.models.training import OptimizerSettings, Trainer, trainer_for
from rl.types import Array

LAST_GAIN = 0.05  # so that a new network's outputs are near 0


def relu_network(widths: tuple[int, ...], rng: np.random.Generator) -> Network:
    shape = Architecture(widths[0], widths[1:-1], widths[-1], "relu")
    return Network(shape, initial_weights(shape, rng, LAST_GAIN))


def critic_trainer(network: Network, device: str) -> Trainer:
    """A trainer that normalises hidden layers, so that untried actions' values do not run away."""
    settings = OptimizerSettings(device=device, normalised=True)
    return trainer_for(network.weights, settings, network.shape)


class Critics:
    def __init__(
        self, widths: tuple[int, ...], count: int, device: str, rng: np.random.Generator
    ) -> None:
        networks = [relu_network(widths, rng) for _ in range(count)]
        self._pairs = [[critic_trainer(each, device) for _ in range(2)] for each in networks]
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
        return joined({name: network.state() for name, network in self._named().items()})

    def restore(self, state: Mapping[str, Array]) -> None:
        for name, network in self._named().items():
            network.restore(under(name, state))

    def _named(self) -> dict[str, Trainer]:
        return {str(i): each for i, each in enumerate(n for pair in self._pairs for n in pair)}
