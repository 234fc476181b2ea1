"""The one way in to training a network: compiled loops where they apply, and otherwise torch.

On a CPU, torch spends most of an update of a small network outside the matrix products.
docs/speed.md has the timings, and a test holds the two trainers equal.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, overload

from rl.models.network import Architecture
from rl.models.trainer import OptimizerSettings, Trainer
from rl.types import Array

if TYPE_CHECKING:
    from rl.models.torch_trainer import TorchTrainer

Weights = Mapping[str, Array]
__all__ = ["OptimizerSettings", "Trainer", "trainer_for"]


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
    # Both libraries are slow to import, and planning a run needs neither.
    usual = (settings.optimizer, settings.loss, settings.device) == ("adamw", "mse", "cpu")
    if usual and shape and shape.is_dense:
        from rl.models.compiled_trainer import CompiledTrainer

        return CompiledTrainer(weights, settings, shape, actions)
    from rl.models.torch_trainer import TorchTrainer

    return TorchTrainer(weights, settings, shape, actions)
