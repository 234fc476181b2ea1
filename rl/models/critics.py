"""An ensemble of critics, each with a target network."""

from collections.abc import Mapping
from copy import deepcopy

import numpy as np

from rl.data.files import joined, under
from rl.models.mlp import Mlp
from rl.models.training import make_mlp
from rl.types import Array


class Critics:
    """Their hidden layers are normalised, so that untried actions' values do not run away.

    `widths` run from the inputs to the outputs.
    """

    def __init__(
        self, widths: tuple[int, ...], count: int, device: str, rng: np.random.Generator
    ) -> None:
        self.online: list[Mlp] = []
        self.targets: list[Mlp] = []
        for _ in range(count):
            same_draws = deepcopy(rng)
            self.online.append(make_mlp(widths, device, rng, layer_norm=True))
            self.targets.append(make_mlp(widths, device, same_draws, layer_norm=True))

    def target_values(self, inputs: Array) -> Array:
        """[n, outputs]: the mean of the target networks. A minimum would understate the costs."""
        total = np.asarray(sum(target(inputs) for target in self.targets))
        return total / np.float32(len(self.targets))

    def update(self, inputs: Array, targets: Array, learning_rate: float, tau: float) -> float:
        """A step of each critic towards [n, outputs] targets, and a Polyak update of its target.

        Returns the last critic's mean squared error.
        """
        for critic, target in zip(self.online, self.targets, strict=True):
            values = critic.forward(inputs)
            errors = values.outputs - targets
            critic.backward(values, errors / len(errors))
            critic.step(learning_rate)
            target.polyak_update(critic, tau)
        return float(np.vdot(errors, errors)) / errors.size

    def scale_outputs(self, factors: Array) -> None:
        """Multiply by [outputs] factors, so that a change of units changes no value (PopArt)."""
        for network in self.online + self.targets:
            network.scale_outputs(factors)

    def state(self) -> dict[str, Array]:
        """Every network's weights and moments."""
        return joined({name: network.state() for name, network in self._by_name().items()})

    def restore(self, state: Mapping[str, Array]) -> None:
        """The inverse of `state`."""
        for name, network in self._by_name().items():
            network.restore(under(name, state))

    def _by_name(self) -> dict[str, Mlp]:
        online = {f"{2 * i}": critic for i, critic in enumerate(self.online)}
        targets = {f"{2 * i + 1}": target for i, target in enumerate(self.targets)}
        return online | targets
