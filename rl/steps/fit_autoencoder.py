"""Learn what the data looks like, and the error level that marks a transition as unfamiliar."""

from pathlib import Path
from typing import NamedTuple

from rl.data.summaries import REFERENCE
from rl.data.transitions import Transitions, reference_from, write_transitions
from rl.learners.autoencoder import FitAutoencoder
from rl.nets.autoencoder import Autoencoder, save_autoencoder
from rl.steps.context import Context
from rl.types import Array


class DataModel(NamedTuple):
    autoencoder: Autoencoder
    reference: Transitions  # held-out transitions, against which drift is judged
    curve: dict[str, Array]

    def save(self, folder: Path) -> None:
        save_autoencoder(folder, self.autoencoder)
        write_transitions(folder / REFERENCE, self.reference)


def fit_autoencoder(batch: Transitions, settings: FitAutoencoder, context: Context) -> DataModel:
    model, curve = settings.fit(batch, context.seed, context.device, context.checkpoints)
    held_out = batch.whole_episodes(batch.held_out()) if batch.held_out().any() else batch
    return DataModel(model, reference_from(held_out), curve)
