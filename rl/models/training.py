"""The one way in to training a network: compiled loops where they apply, and otherwise torch.

On a CPU, torch spends most of an update of a small network outside the matrix products.
docs/speed.md has the timings, and tests hold the two ways equal. Both libraries are slow to import,
and planning a run needs neither, so they load on first use.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, overload

import numpy as np

from rl.models.mlp import Mlp
from rl.models.network import Architecture, Network, initial_weights
from rl.models.trainer import OptimizerSettings, Trainer
from rl.types import Array

if TYPE_CHECKING:
    from rl.models.torch_trainer import TorchTrainer

__all__ = ["OptimizerSettings", "Trainer", "make_mlp", "mlp_from", "trainer_for"]

LAST_LAYER_GAIN = 0.05  # so that a new `Mlp`'s outputs are near 0; set by hand

Weights = Mapping[str, Array]


@overload
def trainer_for(weights: Weights, settings: OptimizerSettings) -> "TorchTrainer": ...
@overload
def trainer_for(
    weights: Weights, settings: OptimizerSettings, shape: Architecture, actions: int = 0
) -> Trainer: ...
def trainer_for(
    weights: Weights,
    settings: OptimizerSettings,
    shape: Architecture | None = None,
    actions: int = 0,
) -> Trainer:
    """A trainer of one network of this `shape` or, without one, of any loss that torch can derive.

    With `actions`, the outputs are a block for each action, and a last one that all of them add.
    """
    is_default = (settings.optimizer, settings.loss, settings.device) == ("adamw", "mse", "cpu")
    if is_default and shape and shape.is_dense:
        from rl.models.compiled_trainer import CompiledTrainer

        return CompiledTrainer(weights, settings, shape, actions)
    from rl.models.torch_trainer import TorchTrainer

    return TorchTrainer(weights, settings, shape, actions)


def make_mlp(
    widths: tuple[int, ...], device: str, rng: np.random.Generator, layer_norm: bool = False
) -> Mlp:
    """A new ReLU network, whose `widths` run from its inputs to its outputs."""
    shape = Architecture(widths[0], widths[1:-1], widths[-1], "relu")
    return mlp_from(
        Network(shape, initial_weights(shape, rng, LAST_LAYER_GAIN)), device, layer_norm
    )


def mlp_from(network: Network, device: str, layer_norm: bool = False) -> Mlp:
    """One that trains on from a dense network's weights."""
    shape = network.shape
    assert network.packed
    weights = network.packed[0]
    if device == "cpu":
        from rl.models.compiled_mlp import CompiledMlp

        return CompiledMlp(shape, weights, layer_norm)
    from rl.models.torch_mlp import TorchMlp

    return TorchMlp(shape, weights, layer_norm, device)
